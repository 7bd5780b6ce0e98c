"""The `repro` command. `test_planted_bugs.py` runs its script for every kind of finding."""

import subprocess
import sys

import pytest

from torchcase.case.declaration import Header
from torchcase.checks.base.places import PlaceWriter
from torchcase.checks.base.probe import ProbeContext
from torchcase.checks.base.quoting import quoted_entry
from torchcase.checks.compare.value_probe import closeness
from torchcase.cli import main
from torchcase.cli.output_file import OutputFile
from torchcase.modes import eager_mode
from torchcase_reports.formats.results import Finding

TWO_CALLS = """\
def model(x):  # Kept.
    return x + (2 if torch.compiler.is_compiling() else 1)


calls = [(torch.ones(2),), (torch.zeros(2),)]"""


@pytest.fixture(scope="module")
def from_results(module_project):
    """The arguments that take the cell's finding from a run."""
    case = module_project.add("twice", TWO_CALLS, modes=["compile.eager"])
    assert module_project.run("--device", "cpu").status == 1
    # Out of the way of the project's later commands, which remove it.
    results = (module_project.root / "torchcase-results/results.json").rename(
        module_project.root / "run.json"
    )
    return ["repro", f"{case}::compile.eager-cpu", "--results", str(results)]


def test_the_cell_is_run_and_the_script_is_tried(from_results, module_project, capfd):
    script = module_project.root / "show.py"
    assert main([*from_results, "-o", str(script)]) == 0
    assert "the script was not run" in capfd.readouterr().err

    tried = module_project.torchcase(*from_results[:2])
    assert tried.status == 0 and "the script fails on torch" in tried.output
    assert script.read_text() in tried.output
    assert TWO_CALLS in script.read_text() and "torchcase" not in script.read_text()
    assert "values: output, call 1 and 1 more: eager 2.0, compiled 3.0" in script.read_text()
    assert (
        b"Tensor-likes are not close" in subprocess.run([sys.executable, script], capture_output=True).stderr
    )


def test_a_file_is_replaced_only_with_force(from_results, tmp_path):
    file = tmp_path / "notes.md"
    file.write_text("mine")
    arguments = [*from_results, "--format", "issue", "-o", str(file)]
    assert (main(arguments), file.read_text()) == (4, "mine")
    assert main([*arguments, "--force"]) == 0
    assert "has not been run" in file.read_text()


def test_a_file_that_someone_writes_meanwhile_is_kept(tmp_path):
    file = tmp_path / "small.py"
    output = OutputFile(file, force=False)
    output.write("first")
    file.write_text("my edit")
    output.write("second")
    assert (file.read_text(), output.path.read_text()) == ("my edit", "second")
    output.restore()
    assert list(tmp_path.iterdir()) == [file]


def test_a_script_that_shows_nothing_is_owned_up_to(project):
    project.write("shy.py", "def model():\n    assert __name__ == '__main__'\n")
    done = project.torchcase("repro", "shy.py::eager-cpu")
    assert done.status == 1
    assert "does not show the finding: it passes" in done.output


def test_a_script_reads_every_switch_as_the_worker_does():
    import re

    import torch

    from torchcase.worker.record import global_flags

    for name, value in global_flags.read().items():
        definitions, expression = quoted_entry("global_flags.py", name)
        names = {"torch": torch, "re": re}
        exec("\n".join(definitions), names)
        assert str(eval(expression, names)) == value


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda given: [*given, "--check", "stdout"], "has no stdout finding"),
        (lambda given: [*given, "--check", "dtyp"], "Did you mean 'dtype'"),
        (lambda given: [*given, "-o", given[1].partition("::")[0]], "the case itself"),
        (lambda given: [given[0], given[1].replace("compile.eager", "eager"), *given[2:]], "verdict is pass"),
        (lambda given: [given[0], given[1].replace("-cpu", "-cuda"), *given[2:]], "hold no cell"),
        (lambda given: [given[0], "cases/twice.py"], "PATH::MODE-DEVICE"),
    ],
)
def test_bad_requests(from_results, capsys, change, complaint):
    assert main(change(from_results)) == 4
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(("has_half", "margin"), [(False, 0.01), (True, 0.06)])
def test_only_half_precision_gets_a_wider_margin(has_half, margin):
    finding = Finding("values", "", expected="14.688", actual="19.875")
    context = ProbeContext(finding, Header(), eager_mode(), PlaceWriter(()), has_half=has_half)
    assert closeness(context) == f", rtol={margin}, atol={margin}, equal_nan=True"
