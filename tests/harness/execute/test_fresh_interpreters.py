"""A new interpreter for each cell, by `--fresh` or where forking is unsafe, finds what a fork finds."""

import shutil

import pytest

from checkout import REPOSITORY
from torchcase.execute import launch, machine


@pytest.fixture(scope="module")
def forked(module_project):
    module_project.add("crash", "import os\ndef model():\n    os.abort()")
    module_project.add("hang", "import time\ndef model():\n    time.sleep(600)", "timeout = 1")
    for name in ("export/tied_weight_renamed", "autograd/unused_output_zero_grad"):
        shutil.copy(REPOSITORY / f"cases/{name}.py", module_project.root / "cases")
    return findings(module_project)


def findings(project, *flags):
    cells = project.run("--device", "cpu", *flags).results.cells
    return {cell.id: (cell.verdict, cell.findings) for cell in cells}


def test_the_option_gives_the_same_findings(forked, module_project):
    assert sum(bool(found) for _, found in forked.values()) == 4
    assert findings(module_project, "--fresh") == forked


def test_a_system_that_cannot_fork_starts_no_server(forked, module_project, monkeypatch):
    monkeypatch.setattr(machine, "Launcher", launch.Launcher)
    monkeypatch.setattr(launch, "FORK_IS_SAFE", False)
    monkeypatch.setattr(launch, "ForkServer", None)
    crash = "cases/crash.py::eager-cpu"
    assert findings(module_project, "-k", "crash") == {crash: forked[crash]}
