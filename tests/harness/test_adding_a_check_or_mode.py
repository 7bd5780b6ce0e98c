"""A new check and a new family of modes each take one file, and then reach every command and report."""

import os
import re
import shutil
from pathlib import Path

import pytest

import torchcase
from checkout import REPOSITORY

INTERNALS = (REPOSITORY / "docs/internals.md").read_text()
CHECK, FAMILY = re.findall(r"```python\n(.*?)```", INTERNALS, re.DOTALL)
BRANCHING = """
def model(v):
    return v + 1 if v.sum() > 0 else v - 1
calls = [(torch.ones(1),), (-torch.ones(1),)]
"""
FAILURES = {
    "cases/branching.py::jit.trace-cpu": ("values", "output, call 2: eager -2.0, traced 0.0"),
    "cases/deep.py::eager-cpu": ("rank", "output, call 1: 5 dimensions"),
}


@pytest.fixture
def extended(project, tmp_path):
    """Runs a command of a copy of torchcase that has the two files from the docs."""
    package = shutil.copytree(Path(torchcase.__file__).parent, tmp_path / "extended" / "torchcase")
    (package / "checks/rank.py").write_text(CHECK)
    (package / "modes/families/jit.py").write_text(FAMILY)
    project.add("branching", BRANCHING, modes=["jit.trace"])
    project.add("deep", "def model():\n    return torch.ones(1, 1, 1, 1, 1)")
    variables = {**os.environ, "PYTHONPATH": str(package.parent)}
    return lambda *arguments: project.spawn("torchcase", *arguments, env=variables)


def test_their_failures_are_shown_recorded_reproduced_and_blessed(project, extended, run_script):
    run = extended("run", "--device", "cpu", "-n", "2")
    assert run.status == 1, run.output
    failed = {cell.id: cell.findings[0] for cell in run.results.cells if cell.fails_run}
    assert {id: (finding.check, finding.message) for id, finding in failed.items()} == FAILURES
    assert run.cell("branching", "jit.trace").findings[0].stage == "tracer" and "tracer" in run.output
    comment = project.comment()
    assert project.comment_colour() == "red" and "jit.trace" in comment
    for check, message in FAILURES.values():
        assert f"{check}: {message}" in run.output and message in comment

    shutil.copytree(project.root / "torchcase-results", project.root / "earlier")
    assert extended("bless", "earlier").status == 0
    assert set(extended("run", "--device", "cpu").verdicts.values()) == {"pass", "known"}
    for cell in FAILURES:
        assert (
            extended("repro", cell, "--results", "earlier/results.json", "-o", "show.py", "--force").status
            == 0
        )
        shown = run_script(project.root / "show.py", project.root)
        assert shown.status and "AssertionError" in shown.output, shown.output
