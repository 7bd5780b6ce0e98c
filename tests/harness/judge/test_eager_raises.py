"""When eager raises, the other modes still run, and fail only for what is their own."""

import pytest

from case_project import PRELOADING
from expected_findings import assert_findings, found

X = "args = (torch.randn(4, 2),)"


@pytest.fixture(scope="module")
def run(module_project):
    project = module_project
    project.write("pyproject.toml", PRELOADING)
    raising = "def model(x):\n    assert torch.compiler.is_compiling()\n    return x + 1\n" + X
    project.add("only_eager_raises", raising, modes=["compile.eager"])
    known = 'known = [{ mode = "eager", check = "raises", match = "AssertionError" }]'
    project.add("known_in_eager", raising, known, ["compile.eager"])
    project.add(
        "both_raise",
        "def model(x):\n    torch._dynamo.graph_break()\n    raise KeyError\n" + X,
        modes=["compile.eager"],
    )
    return project.run("--device", "cpu")


def test_a_mode_that_returns_fails(run):
    cell = run.cell("only_eager_raises", "compile.eager")
    assert cell.verdict == "fail"
    assert_findings(cell, found("raises", call=1, expected="AssertionError", actual=""))


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("known_in_eager", "call 1: eager raised AssertionError, compiled returned"),
        ("both_raise", "raises as eager does"),
    ],
)
def test_a_mode_that_is_not_at_fault_is_skipped_and_says_what_it_did(run, name, ending):
    cell = run.cell(name, "compile.eager")
    assert (cell.verdict, cell.no_reference) == ("skipped", True) and cell.reason.endswith(ending)
