"""Experiments on a real cell, whose backend is wrong for some inputs only."""

import pytest

from case_project import case_text
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.execute.machine import Machine
from torchcase.experiment.question import Experiment, Goal
from torchcase.experiment.runner import Runner
from torchcase.interpreters.choice import choose_interpreters
from torchcase.judge.runs import Runs
from torchcase.modes import eager_mode, mode_named
from torchcase.worker.protocol.variant import InputChange, Variant
from torchcase_reports.formats.results import Fingerprint

BACKEND = """
@torch._dynamo.register_backend
def wrong(graph, examples):
    def run(*inputs):
        (output,) = graph(*inputs)
        if inputs[0].storage_offset():
            return (output + 1,)
        return (output.double() if output.dtype == torch.float16 else output,)
    return run

def model(x):
    return x @ x.t()
"""
PROGRAMS = {
    "declared": (f"{BACKEND}args = (torch.ones(2, 2),)", ""),
    "script": (f"{BACKEND}torch.compile(model)(torch.ones(2, 2))", "script = true\n"),
}
SETTINGS = 'preload = ["torch._dynamo"]\ntolerance = { atol = 1e-3 }'
WRONG = mode_named("compile.wrong")
OFFSET = "args[0] = torch.ones(3, 2)[1:]"


def changing(source, mode=WRONG, call=""):
    return Experiment(mode, Variant(inputs=(InputChange(source, call),)))


@pytest.fixture(scope="module", params=PROGRAMS)
def runner(request, module_project):
    body, header = PROGRAMS[request.param]
    path = module_project.add(request.param, body, header + SETTINGS, modes=("eager", WRONG.name))
    (case,) = read_case(path, module_project.root, {}, check_names()).programs()
    with Machine(module_project.root) as machine:
        runs = Runs(machine, case, choose_interpreters([], [], None)[0], "cpu")
        (wrong_values,) = Runner(runs, Goal(Fingerprint("none"), "kind")).run(changing(OFFSET)).findings
        yield Runner(runs, Goal(wrong_values, "kind"), module_project.root)


@pytest.mark.parametrize(
    ("change", "verdict", "checks"),
    [
        ("pass", "clean", []),
        ("args[0] = torch.ones(9, 3)[4:]", "same", ["values"]),
        ("args[0] = args[0].half()", "another", ["dtype"]),
        # Eager refuses the first, and the second cannot even be made.
        ("args[0] = torch.ones(2, 2, 2)", "invalid", []),
        ("args[0] = args[0].view(5)", "invalid", []),
    ],
)
def test_other_inputs(runner, change, verdict, checks):
    result = runner.run(changing(change))
    assert (result.verdict, [found.check for found in result.findings]) == (verdict, checks)
    assert ("RuntimeError" in result.refusal) == (verdict == "invalid")


def test_an_input_that_eager_refuses_is_no_finding_of_eagers(runner):
    assert runner.run(changing("args[0] = torch.ones(2, 2, 2)", eager_mode())).verdict == "invalid"


def test_a_change_to_another_call_leaves_this_one_alone(runner):
    assert runner.run(changing(OFFSET, call="7")).verdict == "clean"


def test_changed_inputs_are_written_back_with_their_layout(runner):
    (invoked,) = runner.transcript(changing(OFFSET, eager_mode())).invoked
    (call,) = invoked.exact_calls
    program = "".join(f"{name} = {source}\n" for name, source in call.variables.items())

    def verdict_with(argument):
        source = case_text(f"{BACKEND}{program}args = ({argument},)", SETTINGS, ("eager", WRONG.name))
        return runner.run(Experiment(WRONG, source=source)).verdict

    assert (verdict_with(call.args[0]), verdict_with(invoked.calls[0].args[0])) == ("same", "clean")
