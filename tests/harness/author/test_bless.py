import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from torchcase.author.bless.cell_results import cell_results, symptom_of
from torchcase.author.bless.entries import fitted_entries
from torchcase.case.declaration import Case, Header, Known, Target
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.cli import main
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.judge.verdict.known import judge
from torchcase.modes import mode_named
from torchcase_reports.formats.results import Attempt, Cell, Elements, Finding, Magnitude, Results
from torchcase_reports.formats.results_file import write_results

NAME = "cases/bug.py"
BODY = "import torch\n\n\ndef model():  # Keep me.\n    return torch.ones(1)\n"
PRINTED = Finding("stdout", "line 2: compiled printed grad_fn=<Backward at 0x7f>", symptom="grad_fn")
RAISED = Finding("raises", "call 1: compiled raised KeyError", symptom="raised KeyError")
ENTRY = '{ mode = "compile.inductor", torch = ">=2.6", check = "stdout", match = "grad_fn" }'


def cell(torch, *findings, mode="compile.inductor", device="cpu", verdict=None, **fields):
    return Cell(NAME, mode, device, torch, verdict or ("fail" if findings else "pass"), findings, **fields)


def history(text, **fields):
    """`2.3.1 2.4.0!` is a pass and then a failure."""
    return [cell(word.rstrip("!"), *([PRINTED] * word.endswith("!")), **fields) for word in text.split()]


def known(torch=None, mode="compile.inductor", **fields):
    return Known(mode=mode, torch=torch, check="stdout", match="grad_fn", **fields)


def fitted(cells, *entries, **header):
    case = Case(Path(NAME), NAME, "", Header(known=entries, **header), (), "devices" in header, {})
    return list(fitted_entries(case, cell_results(case, cells)))


@pytest.fixture
def bless(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "cases").mkdir()
    monkeypatch.chdir(tmp_path)

    def run(source, cells, *arguments, status=0):
        Path(NAME).write_bytes(source if isinstance(source, bytes) else source.encode())
        write_results(Results(1, tuple(cells)), Path("torchcase-results/results.json"))
        assert main(["bless", *arguments]) == status
        return Path(NAME).read_bytes() if isinstance(source, bytes) else Path(NAME).read_text()

    return run


def source(*lines):
    return '"""Title."""\n\n# /// script\n' + "".join(f"# {line}\n" for line in lines) + "# ///\n" + BODY


@pytest.mark.parametrize(
    ("before", "seen", "after"),
    [
        ([], "2.3.1 2.4.0! 2.7.1! 2.8.0", [">=2.4,<2.8"]),
        ([], "2.4.1! 2.6.0! 2.9.1 2.13.0+cpu", [">=2.4,<2.9"]),
        ([], "2.13.0+cpu!", [">=2.13"]),
        ([], "2.8.0a0+git12!", [">=2.8"]),
        ([], "2.1.2! 2.3.0 2.6.0 2.7.1!", [">=2.1,<2.3", ">=2.7"]),
        ([], "2.4.0! 2.4.1", [">=2.4,<2.4.1"]),
        ([], "2.4.0 2.4.1!", [">=2.4.1"]),
        ([">=2.4"], "2.9.1", [">=2.4,<2.9"]),
        ([">=2.4"], "2.4.1", [">=2.4,<2.4.1"]),
        ([">=2.13"], "2.13.0", []),
        ([">=2.13"], "2.6.0!", [">=2.6"]),
        ([">=2.13"], "2.6.0", [">=2.13"]),
        ([">=2.4,<2.13"], "2.8.0", [">=2.4,<2.8"]),
        ([">=2.4,<2.8"], "2.4.1", [">=2.5,<2.8"]),
        ([">=2.4,<2.8"], "2.13.0!", [">=2.4,<2.8", ">=2.13"]),
        ([None], "2.13.0", ["<2.13"]),
        ([None], "2.3.1 2.6.0!", [">=2.6"]),
        (["<2.8"], "2.3.1", ["<2.3", ">=2.4,<2.8"]),
        (["==2.6.*"], "2.5.1!", [">=2.5,<2.7"]),
        (["~=2.4,!=2.5.1"], "2.6.0!", ["~=2.4,!=2.5.1"]),
    ],
)
def test_ranges(before, seen, after):
    assert fitted(history(seen), *map(known, before)) == list(map(known, after))


def test_modes_that_agree_share_an_entry():
    modes = ("compile.eager", "compile.aot_eager", "compile.inductor")
    cells = [c for mode in modes for c in history("2.3.1 2.4.0! 2.8.0", mode=mode)]
    assert fitted(cells, modes=modes) == [known(">=2.4,<2.8", "compile.*")]


def test_a_listed_mode_that_was_not_run_is_not_claimed():
    cells = [*history("2.6.0!", mode="compile.eager"), *history("2.6.0!", mode="compile.aot_eager")]
    assert [entry.mode for entry in fitted(cells)] == ["compile.aot_eager", "compile.eager"]


def test_a_release_that_cannot_run_a_mode_does_not_split_the_entry():
    modes = ("export.strict", "export.nonstrict")
    cells = [*history("2.1.2! 2.3.0!", mode=modes[0]), *history("2.3.0!", mode=modes[1])]
    cells.append(cell("2.1.2", mode=modes[1], verdict="unsupported"))
    assert fitted(cells, modes=modes) == [known(">=2.1", "export.*")]


def test_closing_keeps_the_written_glob_and_the_modes_not_seen():
    entry = known(">=2.4", "compile.*")
    assert fitted(history("2.8.0"), entry) == [known(">=2.4,<2.8", "compile.*")]
    assert fitted(history("2.8.0"), entry, modes=("compile.eager", "compile.inductor")) == [
        known(">=2.4,<2.8", "compile.*"),
        known(">=2.4", "compile.eager"),
    ]


def test_a_gpu_run_says_nothing_of_the_cpu():
    assert fitted(history("2.6.0!", device="cuda")) == [known(">=2.6", device="cuda")]
    assert fitted(history("2.6.0", device="cuda"), known(">=2.6")) == [known(">=2.6", device="cpu")]
    assert fitted(history("2.6.0!", device="cuda"), known(">=2.6", device="cpu")) == [known(">=2.6")]


def test_entries_for_unseen_cells_stay():
    others = [known(">=2.4", device="cuda"), known("<2.3", "export.*.aoti"), known(package="pyro-ppl<2")]
    cells = [*history("2.6.0! 2.9.1"), cell("2.6.0", device="cuda", verdict="unsupported")]
    assert fitted(cells, *others) == [*others, known(">=2.6,<2.9")]


def test_a_package_version_tells_two_runs_apart():
    cells = [
        cell("2.6.0", PRINTED, packages={"pyro-ppl": "1.9.2"}),
        cell("2.6.0", packages={"pyro-ppl": "1.9.3"}),
    ]
    assert fitted(cells) == [known(">=2.6", package="pyro-ppl==1.9.2")]


def test_a_check_that_did_not_run_says_nothing():
    entry = known(">=2.4", "*.*")
    assert fitted([*history("2.6.0!"), cell("2.6.0", mode="export.nonstrict")], entry) == [entry]


def test_a_flaky_cell_is_not_recorded():
    attempts = (Attempt("fail", (PRINTED,)), Attempt("pass"))
    assert fitted([cell("2.6.0", PRINTED, verdict="flaky", attempts=attempts)]) == []


@pytest.mark.parametrize(
    ("message", "match"),
    [
        ("output[1], call 1: eager 2.2448e+38, compiled inf", "output[1], call 1: eager"),
        ("call 1: cannot open /tmp/x_1/kernel.so", "call 1: cannot open"),
        ("0x7f31 is not a tensor", "is not a tensor"),
        ("1.5", "1.5"),
    ],
)
def test_a_match_is_derived_without_what_changes_between_runs(message, match):
    assert symptom_of(Finding("values", message)) == match


MODES = ("eager", "compile.eager", "compile.inductor", "export.strict", "export.strict.unflatten")
RELEASES = ("2.3.0", "2.3.1", "2.4.0", "2.4.1", "2.6.0", "2.9.1", "2.13.0")
PLACES = st.tuples(st.sampled_from(RELEASES), st.sampled_from(MODES), st.sampled_from(["cpu", "cuda"]))
OUTCOMES = st.sampled_from([(), (), (PRINTED,), (PRINTED,), (RAISED,), (PRINTED, RAISED), None])
WRITTEN = st.builds(
    known,
    st.sampled_from([None, ">=2.4", "<2.6", "==2.4.*", ">2.3.0,<=2.9.1,!=2.4.1"]),
    st.sampled_from([None, "compile.*", "export.*", *MODES]),
    device=st.sampled_from([None, "cpu", "cuda"]),
)


def accepts(entries, seen, findings):
    applying = [e for e in entries if e.applies_to(Target(seen.mode, seen.device, seen.torch, {}))]
    return judge(
        findings, applying, BlindSpots(mode_named(seen.mode).checks_left_out, (), findings)
    ).verdict in (
        "pass",
        "known",
    )


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(WRITTEN, max_size=3), st.lists(st.dictionaries(PLACES, OUTCOMES, max_size=25), max_size=2))
def test_any_history_is_accepted_after_one_bless(entries, runs):
    for run in runs:
        cells = [
            cell(torch, *found or (), mode=mode, device=device, verdict="skipped" if found is None else None)
            for (torch, mode, device), found in run.items()
        ]
        entries = fitted(cells, *entries, modes=MODES)
        assert fitted(cells, *entries, modes=MODES) == entries
        for seen in (c for c in cells if c.verdict != "skipped"):
            assert accepts(entries, seen, seen.findings)
            assert not accepts(entries, seen, [*seen.findings[1:], replace(PRINTED, message="another text")])


def test_only_known_changes(bless, capsys):
    lines = ("[tool.torchcase]", "expect = {output=[1.0]}  # known = [by hand]")
    after = bless(source(*lines, "# The end."), history("2.6.0!"))
    assert after == source(*lines, f"known = [{ENTRY}]", "# The end.")
    assert f"+ known = [{ENTRY}]" in capsys.readouterr().out
    assert bless(after, history("2.6.0!")) == after
    assert bless(after, history("2.6.0")) == source(*lines, "# The end.")


def test_comments_among_the_entries_survive(bless):
    gpu = "{device='cuda',check='crash',match='}]#'},  # From CI."
    rows = ("  # Why.", f"  {gpu}", f"  {ENTRY},  # Mine.")
    before = source("[tool.torchcase]", "known = [", *rows, "]  # Done.")
    assert bless(before, history("2.8.0")) == before.replace(">=2.6", ">=2.6,<2.8")
    assert bless(before, history("2.6.0")) == before.replace(f"{ENTRY},  ", "")


@pytest.mark.parametrize("seen", ["2.6.0", "2.8.0"], ids=["removed", "changed"])
@pytest.mark.parametrize(
    "lines",
    [
        ("[tool.torchcase]", f"known = [{ENTRY[:-2]}, says = [", '  "line",  # Mine.', "] }]  # Mine."),
        (
            *("[[tool.torchcase.known]]  # Mine.", 'mode = "compile.inductor"', 'torch = ">=2.6"'),
            *('check = "stdout"  # Mine.', 'match = "grad_fn"', "says = [", '  "line",  # Mine.', "]"),
        ),
    ],
    ids=["array", "tables"],
)
def test_comments_within_an_entry_survive(bless, lines, seen):
    before = source(*lines)
    after = bless(before, history(seen))
    assert after != before and after.count("# Mine.") == before.count("# Mine.")


def test_tables_of_entries_stay_where_they_are(bless):
    def entry(check, torch):
        selector = ('mode = "compile.inductor"', f'torch = "{torch}"')
        return "[[tool.torchcase.known]]", *selector, f'check = "{check}"', 'match = "grad_fn"'

    between = ("# Why.", "[[tool.torchcase.skip]]", 'device = "mps"', 'reason = "slow"')
    before = source(*entry("values", "<2.3"), *between, *entry("stdout", ">=2.6"))
    assert bless(before, history("2.8.0")) == before.replace(">=2.6", ">=2.6,<2.8")


def test_a_header_in_an_inline_table_is_refused(bless):
    before = source("[tool]", "torchcase = { grad = false }")
    assert bless(before, history("2.6.0!"), status=1) == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('["{0}"]\ntimeout = 9', '["{0}"]\ntimeout = 9\nknown = [{1}]\n'),
        (
            "\ufeff['{0}']\r\n\r\n# Next.\n['a.py::b']\n",
            "\ufeff['{0}']\r\nknown = [{1}]\r\n\r\n# Next.\n['a.py::b']\n",
        ),
        ('"{0}".timeout = 9\n', '"{0}".timeout = 9\n"{0}".known = [{1}]\n'),
        ("# Ours.\n", '# Ours.\n\n["{0}"]\nknown = [{1}]\n'),
        ('["{0}"]  # See [1]\n', '["{0}"]  # See [1]\nknown = [{1}]\n'),
    ],
)
def test_the_known_file_changes_only_in_its_entries(bless, before, after):
    test, file = "tests/test_a.py::test_b[1.5]", Path("torchcase-known.toml")
    file.write_bytes(before.format(test).encode())
    bless(BODY, [replace(cell("2.6.0", PRINTED), case=test)])
    assert file.read_bytes() == after.format(test, ENTRY).encode()
    bless(BODY, [replace(cell("2.6.0"), case=test)])
    assert file.read_bytes().rstrip() == before.format(test).encode().rstrip()


@pytest.mark.parametrize(
    "before",
    [
        BODY,
        '#!/usr/bin/env python\n"""Title."""\n' + BODY,
        source(),
        source('dependencies = ["numpy"]'),
        source("[tool.torchcase]", "known = []"),
        source("[tool.torchcase.expect]", "stdout = '''", "[x]'''"),
        source("[tool.torchcase]", "grad = false", "[tool.torchcase.env]", "A = 1"),
        source("tool.torchcase.grad = false"),
        source("[[tool.torchcase.known]]", 'check = "stdout"  # Mine.', 'match = "grad_fn"', 'mode = "c*"'),
    ],
)
def test_every_form_of_header(bless, before):
    after = bless(before, history("2.4.0 2.6.0! 2.8.0"))
    (entry,) = read_case(Path(NAME), Path(), {}, check_names()).header.known
    assert (entry.torch, entry.match) == (">=2.6,<2.8", "grad_fn")
    assert after.endswith(BODY)
    assert after.count("# Mine.") == before.count("# Mine.")
    assert after.startswith("#!") == before.startswith("#!")


@pytest.mark.parametrize(("encoding", "first"), [("utf-8-sig", ""), ("latin-1", "# coding: latin-1\n")])
def test_the_encoding_and_line_ends_stay(bless, encoding, first):
    def saved(*lines):
        return (first + source("[tool.torchcase]", *lines, "# Café")).replace("\n", "\r\n").encode(encoding)

    assert bless(saved(), history("2.6.0!")) == saved(f"known = [{ENTRY}]")


def test_a_message_stays_text(bless):
    text = 'a"\\\n# ///\rimport os\u2028é😀'
    after = bless(source("[tool.torchcase]"), [cell("2.6.0", Finding("stdout", text, symptom=text))])
    assert tomllib.loads(after.splitlines()[4][2:])["known"][0]["match"] == text


def test_diff_writes_nothing(bless, capsys):
    before = source("[tool.torchcase]")
    assert bless(before, history("2.6.0!"), "--diff") == before
    assert f"+# known = [{ENTRY}]\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ([*history("2.6.0!"), cell("2.9.1", verdict="error", reason="no compiler")], "no compiler"),
        ([*history("2.6.0!", label="arm"), *history("2.6.0", label="x86")], "(arm) and not in another (x86)"),
        ([cell("2.6.0", verdict="fail")], "Run it again"),
        ([replace(cell("2.6.0", PRINTED), case="../other.py")], "not a case of the project"),
        ([replace(cell("2.6.0", PRINTED), case="cases/gone.py")], "no such case"),
        ([cell("2.6.0", PRINTED, device="Not a device")], "unknown device"),
    ],
)
def test_refusals(bless, capsys, cells, complaint):
    before = source("[tool.torchcase]")
    assert bless(before, cells, status=1) == before
    assert complaint in capsys.readouterr().err


def test_an_error_that_the_case_now_skips_is_passed_over(bless):
    before = source("[tool.torchcase]", 'skip = [{ torch = "<2.3", reason = "no such op" }]')
    assert ENTRY in bless(before, [cell("2.1.2", verdict="error"), *history("2.6.0!")])


def test_downloaded_folders_are_searched(bless):
    finding = {"check": "stdout", "message": "printed grad_fn at 0x1f"}
    entry = {"case": NAME, "mode": "eager", "device": "cuda", "torch": "2.6.0", "verdict": "fail"}
    Path("ci/gpu").mkdir(parents=True)
    Path("ci/gpu/results.json").write_text(
        json.dumps({"format": 1, "cells": [entry | {"findings": [finding]}]})
    )
    assert 'device = "cuda", torch = ">=2.6", check = "stdout", match = "printed grad_fn at"' in bless(
        source("[tool.torchcase]"), [], "ci"
    )


def test_list(bless, capsys):
    bless(source("[tool.torchcase]", 'issue = "a/b#1"'), history("2.4.0! 2.8.0"))
    Path("cases/open.py").write_text(source("[tool.torchcase]", f"known = [{ENTRY}]"))
    Path("cases/draft.py").write_text(BODY)
    capsys.readouterr()
    assert main(["list"]) == 0
    assert capsys.readouterr().out.splitlines()[1:4] == [
        "cases/bug.py    a/b#1  fixed by 2.8: stdout on torch >=2.4,<2.8",
        "cases/draft.py  -      never seen failing",
        "cases/open.py   -      known: stdout on torch >=2.6",
    ]
    Path("cases/broken.py").write_text(source("[tool.torchcase]", "mode = 1"))
    assert main(["list"]) == 4
    assert "cases/broken.py:5" in capsys.readouterr().err


def numbers(elements, error):
    return Finding(
        "values",
        "output: 1 or 2",
        symptom="output:",
        elements=Elements(1, 9),
        magnitude=Magnitude(elements, error),
    )


def test_a_new_entry_bounds_the_numbers_with_room_for_every_run():
    (entry,) = fitted([cell("2.6.0", numbers(1, 0.013)), cell("2.7.0", numbers(3, 0.001))])
    assert (entry.max_elements, entry.max_error) == (6, 0.03)
    (wider,) = fitted([cell("2.7.0", numbers(1, None))], entry)
    assert wider == replace(entry, max_error=None)


def test_an_entry_without_bounds_gets_none():
    entry = Known(mode="compile.inductor", check="values", match="output:")
    assert fitted([cell("2.6.0", numbers(1, 0.5))], entry) == [entry]


def test_a_run_that_raised_before_the_value_does_not_close_its_range():
    entry = Known(mode="compile.inductor", torch=">=2.6", check="values", match="output, call 1:")
    assert entry in fitted([cell("2.7.0", replace(RAISED, call=1, during="call"))], entry)
    assert entry not in fitted([cell("2.7.0", replace(RAISED, call=2, during="call"))], entry)


def test_an_entry_in_a_comment_stays_when_the_last_real_one_goes(bless):
    comment = '  # { check = "values", match = "older" },'
    after = bless(source("[tool.torchcase]", "known = [", comment, f"  {ENTRY},", "]"), [cell("2.6.0")])
    assert comment in after and "grad_fn" not in after
