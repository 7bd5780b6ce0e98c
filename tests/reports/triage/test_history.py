import pytest

from report_builders import WRONG, cell, failing, flaky
from torchcase_reports.formats.results import Finding
from torchcase_reports.render.history_text import history_lines, summary
from torchcase_reports.triage.history import histories

RELEASES = ("2.3.1", "2.4.0.post101", "2.7.1+cpu", "2.8.0", "2.10.0")
STATES = {
    ".": ("pass",),
    "F": ("fail", WRONG),
    "K": ("known", WRONG),
    "C": ("fail", Finding("crash", "killed by SIGSEGV")),
    "x": ("fixed",),
    "u": ("unsupported",),
    "e": ("error",),
}


def cells(story, **fields):
    made = [
        cell("a", *STATES[state], torch=torch, **fields) for state, torch in zip(story, RELEASES, strict=True)
    ]
    return made[::-1]


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        (".FF..", "appeared after 2.3.1, by 2.4.0; gone by 2.8.0"),
        (".KKx.", "appeared after 2.3.1, by 2.4.0; gone by 2.8.0"),
        ("F..FF", "already in 2.3.1; gone by 2.4.0; back after 2.7.1, by 2.8.0; still in 2.10.0"),
        (".uFe.", "appeared after 2.3.1, by 2.7.1; gone by 2.10.0"),
        ("uFFCu", "already in 2.4.0; fails differently by 2.8.0"),
        ("u...u", "passes on 2.4.0, 2.7.1, 2.8.0"),
        ("uuuFK", "fails on 2.8.0, 2.10.0"),
        ("uueee", "no release could run it"),
    ],
)
def test_boundaries(story, expected):
    (history,) = histories(cells(story))
    assert summary(history) == expected


def test_only_a_wrong_result_that_came_and_went_is_the_bug():
    (history,) = histories([flaky(torch="2.6.0"), flaky("a", WRONG)])
    assert [result.state for result in history.results] == ["good", "bad"]


def test_one_release_has_no_history():
    assert histories([cell(), failing("b", torch="2.13.0+cpu")]) == []


@pytest.mark.parametrize(
    ("message", "state"),
    [
        ("AttributeError: module 'torch' has no attribute 'accelerator'", "unknown"),
        ("RuntimeError: bad", "bad"),
    ],
)
def test_a_release_that_lacks_what_the_case_uses_is_not_called_bad(message, state):
    (history,) = histories(
        [failing("a", Finding("raises", message), mode="eager", torch="2.1.2"), cell(mode="eager")]
    )
    assert [result.state for result in history.results] == [state, "good"]


def test_lines_say_where_and_how_and_merge_modes_that_agree():
    run = [*cells("u.F.."), *cells("u.F..", mode="compile.eager"), *cells(".....", mode="eager")]
    assert history_lines(histories([*run, *cells("uuuuu", device="cuda")])) == [
        "cases/a.py",
        "  eager (cpu): passes on 2.3.1, 2.4.0, 2.7.1, 2.8.0, 2.10.0",
        "  compile.eager, compile.inductor (cpu): appeared after 2.4.0, by 2.7.1; gone by 2.8.0",
        "    not run on 2.3.1: unsupported",
        "    passes on 2.4.0, 2.8.0, 2.10.0",
        f"    fails on 2.7.1: values: {WRONG.message}",
    ]
