"""The Markdown that `repro --format issue` writes, and the pointer to `locate` in a report."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.explore.repro.issue import IssueDetails, ScriptRun, issue_text
from torchcase_reports.formats.locate_command import locate_command
from torchcase_reports.formats.results import Cell, Environment, Finding

FINDING = Finding("values", "output: eager 1.0, compiled 2.0", stage="inductor", ruled_out=("dynamo",))
KNOWN = """known = [
    { mode = "compile.*", torch = ">=2.4,<2.14", check = "values", match = "output" },
    { mode = "export.*", torch = "<2.2", check = "values", match = "output" },
]"""


def cell_of(**fields):
    given = {"mode": "compile.inductor", "verdict": "fail", "findings": (FINDING,), **fields}
    return Cell(case="cases/a b.py", device="cpu", torch="2.13.0", **given)


def test_the_report_keeps_its_script_whole_and_has_no_home_path(project):
    case = read_case(project.add("a", header=KNOWN), project.root, {}, check_names())
    script = f'text = """\n```\n"""\nopen("{Path.home()}/data/x.pt")\n'
    environment = Environment("default", "2.13.0", python="3.11.7")
    details = IssueDetails(case, cell_of(), FINDING, environment, ["2.13.0"], [f"{project.root}/lib.py:3"])
    text = issue_text(details, script, ScriptRun(None), project.root)
    fenced = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert fenced == [
        script.replace(str(Path.home()), "~"),
        "values: output: eager 1.0, compiled 2.0\n",
        "./lib.py:3\n",
        "PyTorch: 2.13.0\nPython: 3.11.7\n",
    ]
    assert text.startswith("# [inductor] A test case\n")
    assert "It first appears in inductor, and not in dynamo." in text
    assert "Seen on torch `2.13.0`. Earlier runs have recorded it for torch `>=2.4,<2.14`.\n" in text


@pytest.mark.parametrize(
    ("tried", "says"),
    [
        (ScriptRun(None), "This script fails"),
        (ScriptRun("it passes"), "it passes"),
        (None, "has not been run"),
    ],
)
def test_the_report_says_that_its_script_fails_only_if_it_did(project, tried, says):
    case = read_case(project.add("a"), project.root, {}, check_names())
    details = IssueDetails(case, cell_of(), FINDING, Environment("default", "2.13.0"), ["2.13.0"])
    text = issue_text(details, "pass", tried, project.root)
    assert says in text and ("script fails" in text) == (tried == ScriptRun(None))


def test_the_pointer_to_locate_keeps_the_cells_interpreter_and_targets():
    rerun = "torchcase run --tests t.py --target 'lib.*' --mode compile.inductor --torch 2.6.0 -- --python x"
    assert locate_command(cell_of(rerun=rerun)) == (
        "torchcase locate 'cases/a b.py::compile.inductor-cpu' --target 'lib.*' --torch 2.6.0"
    )


@pytest.mark.parametrize("fields", [{"verdict": "known"}, {"mode": "eager"}, {"findings": ()}])
def test_there_is_no_pointer_where_locate_has_nothing_to_do(fields):
    assert locate_command(cell_of(**fields)) == ""
