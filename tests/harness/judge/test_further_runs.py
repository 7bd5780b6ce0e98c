"""The further runs that a cell is spared, and the faults that it must find all the same."""

import pytest

from expected_findings import assert_findings, found
from torchcase.execute.machine import Machine

SCRIPT = """
import os, pathlib, tempfile
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

passes = []

def backward(graph, examples):
    def run(*inputs):
        passes.append(None)
        return [out if out is None else {gradient} for out in graph(*inputs)]
    return make_boxed_func(run)

backend = aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(graph), bw_compiler=backward)
function = torch.compile(lambda v: v.sin(), backend=backend)
# Large enough for torch to start its threads.
v = torch.linspace(0, 1, 200_000, requires_grad=True)
{calls}
"""
TWO_GRAPHS = "function(v)\ntorch.compile(lambda v: v.cos(), backend=backend)(v)"
LOGGING = """
log = pathlib.Path(tempfile.mkdtemp(dir="."), "log")
v.register_hook(lambda gradient: log.open("a").write(".") and None)
function(v).sum().backward()
assert log.read_text() == "."
"""
# The weights take 16 MiB. One column of the output is tiny, and so is its rounding.
LARGE = """
@torch._dynamo.register_backend
def reordered(graph, examples):
    def run(*inputs):
        rows, weights = sorted(inputs, key=torch.numel)
        product = rows.flip(1) @ weights.flip(0)
        {fault}
        return [product]
    return run

weights = torch.randn(2048, 2048)
weights[:, 7] *= 1e-4

def model(rows):
    return rows @ weights

args = (torch.randn(16, 2048),)
"""


@pytest.fixture
def jobs(monkeypatch):
    started, run = [], Machine.run

    def noting(machine, case, interpreter, mode, jobs, *rest):
        started.append(jobs[0])
        return run(machine, case, interpreter, mode, jobs, *rest)

    monkeypatch.setattr(Machine, "run", noting)
    return started


def script_cell(project, gradient, calls="function(v)"):
    project.add("a", SCRIPT.format(gradient=gradient, calls=calls), "script = true", ["as_written"])
    return project.run("--device", "cpu").cell("a", "as_written")


def test_a_script_is_compiled_once_for_its_values_and_its_gradients(project, jobs):
    assert script_cell(project, "out").verdict == "pass"
    assert [job.recipe.mode for job in jobs if not job.recipe.is_eager] == ["as_written"]
    assert any(job.variant.differentiates for job in jobs)


@pytest.mark.parametrize(
    ("gradient", "calls", "finding"),
    [
        ("out * 2", "function(v)", found("gradients", call=1)),
        ("out * len(passes)", "function(v)\nfunction(v)", found("gradients", call=2)),
        ("out * len(passes)", TWO_GRAPHS, found("gradients", call=2)),
        ("os.abort()", "function(v)", found("crash")),
    ],
    ids=["wrong", "wrong the second time", "the same, in another graph", "crash"],
)
def test_a_fork_hides_no_fault_of_the_backward_pass(project, gradient, calls, finding):
    assert_findings(script_cell(project, gradient, calls), finding)


def test_no_fork_is_made_for_gradients_that_are_ignored(project, jobs):
    header = 'script = true\nignore = [{ check = "gradients", reason = "slow" }]'
    project.add("a", SCRIPT.format(gradient="out", calls="function(v)"), header, ["as_written"])
    assert project.run("--device", "cpu").cell("a", "as_written").verdict == "pass"
    assert not any(job.forks_backward for job in jobs)


def test_what_a_fork_does_to_a_file_is_no_finding(project):
    assert script_cell(project, "out", LOGGING).verdict == "pass"


def test_a_fault_that_shows_only_once_after_the_fork_still_fails(project):
    calls = """
mark = pathlib.Path("struck")
def rare(graph, examples):
    shift = 0 if mark.exists() else mark.write_text("1")
    return lambda *inputs: [out + shift for out in graph(*inputs)]
function(v)
torch.compile(lambda v: v * 2, backend=rare)(torch.ones(2))
"""
    assert_findings(script_cell(project, "out", calls), found("values", call=2))


def test_no_perturbed_run_is_spent_on_inductors_own_dropout(project, jobs):
    body = "def model(v):\n    return torch.nn.functional.dropout(v)\nargs = (torch.full((64,), 0.3),)"
    project.add("a", body, modes=["compile.inductor"])
    cell = project.run("--device", "cpu").cell("a", "compile.inductor")
    assert cell.verdict == "pass" and "fallback_random" in cell.notes[0]
    assert not any(job.variant.perturbation or job.variant.float64 for job in jobs)


def large_cell(project, fault):
    project.add("a", LARGE.format(fault=fault), modes=["compile.reordered"])
    return project.run("--device", "cpu").cell("a", "compile.reordered")


def test_a_large_program_proves_rounding_with_no_repeat_and_records_only_its_output(project, jobs):
    cell = large_cell(project, "")
    assert cell.verdict == "pass" and "rounding only" in cell.notes[0]
    further = [job.variant for job in jobs if job.variant.float64 or job.variant.perturbation]
    assert further and {variant.only.values for variant in further} == {("output",)}
    assert not any(job.variant.dirty_memory for job in jobs)


def test_two_modes_share_a_large_programs_evidence(project, jobs):
    body = LARGE.format(fault="") + 'torch._dynamo.register_backend(reordered, name="again")'
    project.add("a", body, modes=["compile.reordered", "compile.again"])
    assert set(project.run("--device", "cpu").verdicts.values()) == {"pass"}
    modes = [job.recipe.mode for job in jobs]
    assert sum(job.variant.float64 for job in jobs) == 1 and modes[-1] != "eager"


def test_a_slight_error_in_a_small_element_is_not_lost_among_the_rounding(project):
    cell = large_cell(project, "product[3, 7] += 5e-5")
    assert_findings(cell, found("values", words="1 of 32,768 elements differ; worst at [3, 7]"))
