"""A disk that is full or cannot be written to is the machine's fault, and destroys nothing."""

import os
import resource

from torchcase.cli import main

# Under a limit on the size of files, Python would keep a cut-off bytecode file for all later runs.
NO_BYTECODE = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}


def test_an_unwritable_folder_is_refused_before_the_run(project):
    project.add("a")
    project.write("file", "earlier")
    run = project.run("--out", "file/results")
    assert run.status == 4 and "file/results: cannot write results there" in run.output


def test_a_full_disk_leaves_earlier_results_intact(project):
    project.add("a")
    earlier = project.write("out/results.json", "earlier")
    # From the end of the run on, no file may grow: a full disk that needs no mount.
    project.write(
        "conftest.py",
        "import pytest, resource\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtestloop():\n"
        "    result = yield\n    resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\n    return result\n",
    )
    run = project.spawn("torchcase", "run", "--out", "out", "--", "-p", "no:cacheprovider", env=NO_BYTECODE)
    assert run.status == 4 and "results.json" in run.output and "Traceback" not in run.output
    assert [path.name for path in earlier.parent.iterdir()] == ["results.json"]
    assert earlier.read_text() == "earlier"


def test_a_full_disk_is_the_machines_fault(project, monkeypatch):
    project.add("large", "model = lambda: torch.arange(2.0**20)")
    project.add("saves", "def model():\n    open('out', 'wb').write(bytes(2**22))")
    project.add("small")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))  # noqa: E731
    run = project.spawn("torchcase", "run", "--device", "cpu", preexec_fn=limit, env=NO_BYTECODE)
    assert [(cell.verdict, cell.broken_environment) for cell in run.results.cells] == [
        ("error", True),
        ("error", True),
        ("pass", False),
    ]
    assert "cannot write its files: File too large. Make room in" in run.cell("large").reason
    monkeypatch.chdir(project.root)
    assert main(["bless"]) == 1
