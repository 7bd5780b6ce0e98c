"""Headers, selectors, verdicts, numerics, shards and capture: no torch and no process."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from case_project import case_text
from torchcase.case.declaration import Known, Selector, Target
from torchcase.case.project import load_project
from torchcase.checks import check_names
from torchcase.execute.capture import Stdout
from torchcase.execute.machine import gpu_for_worker
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.judge.verdict.known import judge
from torchcase.plan import shards
from torchcase.show.cell_text import printable
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Finding, Magnitude, NotCompared

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def read(project, text):
    return load_project(project.root, check_names()).read_case(project.write("a.py", text))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("grad = true\nmax_graph = 1", "a.py:6: unknown key 'max_graph'. Did you mean 'max_graphs'?"),
        ('known = [\n{ check = "values", match = "a" },\n{ check = "valeus", match = "b" }]', "a.py:7: unknown check 'valeus'. Did you mean 'values'?"),
        ('known = [{ check = "values" }]', "a.py:5: known[0]: an entry needs `match`"),
        ('known = [{ check = "values", match = "" }]', "a.py:5: known[0].match"),
        ('skip = [{ mod = "eager", reason = "r" }]', "unknown key 'mod' in skip. Did you mean 'mode'?"),
        ('skip = [{ mode = "exprot.*", reason = "r" }]', "'exprot.*' matches no mode"),
        ('skip = [{ mode = "compile.inductr", reason = "r" }]', "Did you mean 'compile.inductor'?"),
        ('skip = [{ torch = "2.4", reason = "r" }]', "'2.4' is not a version specifier"),
        ('ignore = [{ check = "crash", reason = "r" }]', "crash cannot be ignored"),
        ("expect.ouput = 1", "Did you mean 'output'?"),
        ('timeout = "5"', "a.py:5: timeout: expected number, got string"),
        ('memory = "lots"', 'Write it like "4GiB"'),
        ('tags = ["skip"]', "'skip' cannot be a tag"),
        ('config.inductr.x = 1', "Write dynamo.NAME"),
        ('issue = "127697"', "neither owner/repo#N nor a URL"),
        ("grad = False", "a.py:5: the header is not valid TOML"),
        ("grad =\u00a0true", "a.py:5: the header is not valid TOML: Invalid value at U+00A0 NO-BREAK SPACE."),
        ("tags = [\u201cslow\u201d]", "at U+201C LEFT DOUBLE QUOTATION MARK."),
        ('dependencies = ["x"]', "belongs above [tool.torchcase]"),
    ],
)  # fmt: skip
def test_a_mistake_gets_its_line_and_a_next_step(project, header, message):
    with pytest.raises(UserError) as error:
        read(project, case_text(header=header))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("# /// script", "# // script"),
        ("# /// script", "#/// script"),
        ("# ///\n", ""),
        ("[tool.torchcase]", "[tool.torchase]"),
        ("[tool.torchcase]", "[torchcase]"),
        ("# [tool.torchcase]\n", ""),
        ("['eager']", "['egaer']"),
    ],
)
def test_a_mistyped_header_is_never_taken_for_none(project, right, wrong):
    with pytest.raises(UserError, match=r"a\.py:\d+: "):
        read(project, case_text().replace(right, wrong))


def test_a_case_builds_on_the_projects_defaults(project):
    project.write("pyproject.toml", "[tool.torchcase]\ntimeout = 9\ngrad = false\nenv = { A = 'a', B = 'b' }")
    header = read(project, case_text(header="timeout = 5\nenv.B = 'own'")).header
    assert (header.timeout, header.grad, header.env) == (5, False, {"A": "a", "B": "own"})


def test_a_mistyped_setting_gets_its_line(project):
    project.write("pyproject.toml", "[project]\npath = 1\n[tool.torchcase]\npath = ['x']")
    with pytest.raises(UserError, match=r"pyproject\.toml:4: unknown key 'path'\. Did you mean 'paths'"):
        load_project(project.root, check_names())


@pytest.mark.parametrize(
    ("selector", "applies"),
    [
        ({"torch": ">=2.8"}, True),
        ({"torch": "<2.8"}, False),
        ({"mode": "compile.*", "device": "cuda"}, True),
        ({"mode": "compile.*", "device": "cpu"}, False),
        ({"package": "Pyro_PPL<=1.9.2"}, True),
        ({"package": "pyro-ppl>2"}, False),
        ({"package": "absent"}, False),
    ],
)
def test_selectors(selector, applies):
    target = Target("compile.inductor", "cuda:1", "2.8.0a0+git1234", {"pyro-ppl": "1.9.2"})
    assert Selector(**selector).applies_to(target) == applies


@pytest.mark.parametrize(
    ("found", "known", "verdict"),
    [("", "", "pass"), ("a", "", "fail"), ("a", "a", "known"), ("ab", "a", "fail"), ("b", "a", "fail"), ("", "a", "fixed"), ("a", "ab", "fixed")],
)  # fmt: skip
def test_verdicts(found, known, verdict):
    entries = [Known(check="values", match=text) for text in known]
    assert judge([Finding("values", text) for text in found], entries, BlindSpots()).verdict == verdict


@pytest.mark.parametrize(
    ("match", "blind", "verdict"),
    [
        ("a", BlindSpots({"values"}), "pass"),
        ("output[0], call 1:", BlindSpots((), [NotCompared("values", "", ("output",))]), "fail"),
        ("output[0], call 1:", BlindSpots((), [NotCompared("values", "", ("output[1]",))]), "fixed"),
        ("compiled inf", BlindSpots((), [NotCompared("values", "", ("output[1]",))]), "fail"),
        ("compiled inf", BlindSpots((), [NotCompared("state", "", ("model.n",))]), "fixed"),
        ("output, call 2:", BlindSpots((), [NotCompared("values", "", from_call=2)]), "fail"),
        ("output, call 1:", BlindSpots((), [NotCompared("values", "", from_call=2)]), "fixed"),
    ],
)
def test_what_was_not_compared_proves_no_fix(match, blind, verdict):
    assert judge([], [Known(check="values", match=match)], blind).verdict == verdict


@pytest.mark.parametrize(
    ("elements", "error", "verdict"),
    [(2, 0.1, "known"), (3, 0.1, "fail"), (1, 0.2, "fail"), (1, None, "fail")],
)
def test_a_known_bug_that_gets_worse_fails_and_is_not_called_gone(elements, error, verdict):
    entry = Known(check="values", match="a", max_elements=2, max_error=0.1)
    judged = judge([Finding("values", "a", magnitude=Magnitude(elements, error))], [entry], BlindSpots())
    assert (judged.verdict, judged.unmatched) == (verdict, ())
    assert ("allows max_elements = 2 and max_error = 0.1" in judged.findings[0].detail) == (verdict == "fail")


@seeded
@given(st.dictionaries(st.text(max_size=3), st.floats(0.01, 100), max_size=30), st.integers(1, 5))
def test_shards_are_complete_balanced_and_stable(weights, total):
    parts = shards.split(weights, total)
    assert sorted(case for part in parts for case in part) == sorted(weights)
    loads = [sum(weights[case] for case in part) for part in parts]
    assert max(loads) - min(loads) <= max(weights.values(), default=0) + 1e-9
    assert shards.split(dict(reversed(weights.items())), total) == parts


@seeded
@given(st.lists(st.binary(max_size=30).filter(lambda text: b"<" not in text), max_size=4), st.integers(1, 9))
def test_stdout_splits_into_calls_however_the_pipe_cuts_it(texts, step):
    data = b"".join(b"between<cut>" + text + b"<cut>" for text in texts)
    stdout = Stdout("<cut>", "between")
    for start in range(0, len(data), step):
        os.write(stdout.fd, data[start : start + step])
    stdout.finish()
    assert [call.text for call in stdout.calls] == texts
    assert not stdout.found_expected


def test_each_worker_gets_its_own_gpu():
    assert [gpu_for_worker(index, 2, None) for index in range(3)] == ["0", "1", "0"]
    assert [gpu_for_worker(index, 2, "4,7") for index in range(2)] == ["4", "7"]
    assert gpu_for_worker(None, 2, None) == gpu_for_worker(1, 1, None) == ""


def test_a_programs_text_cannot_steer_a_terminal_or_a_runner():
    assert printable("\x1b[2J\n  ::error::x") == "\\x1b[2J\n  \\::error::x"
