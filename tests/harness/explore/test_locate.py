"""`torchcase locate`, on faults that a backend plants in one operator."""

import re

import pytest

from case_project import case_text
from torchcase.explore.locate.clues import clue_in
from torchcase.worker.protocol.exploring import Operator
from torchcase_reports.formats.results import Finding

PROGRAM = """
class Skewed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.erf())
    backward = staticmethod(lambda ctx, grad: grad * 3)

@torch._dynamo.register_backend
def wrong(graph, examples):
    for node in graph.graph.nodes:
        if node.target is torch.erf:
            node.target = lambda x: {fault}
    graph.recompile()
    return graph.forward

class Block(torch.nn.Module):
    def __init__(self, is_last):
        super().__init__()
        self.linear, self.is_last = torch.nn.Linear(4, 4), is_last

    def forward(self, x):
        x = self.linear(x).tanh()
        if self.is_last:
            x = torch.erf(x)
        return x * 2

model = torch.nn.Sequential(Block(False), Block(True), torch.nn.Linear(4, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=1)
loss = torch.sum

def calls():
    for _ in range(2):
        yield (torch.randn(3, 4),)
        optimizer.step()
"""


def located(project, body, mode):
    project.add("net", body, modes=("eager", mode))
    return project.torchcase("locate", f"cases/net.py::{mode}-cpu")


@pytest.mark.parametrize(
    ("fault", "direction", "role"),
    [("x.erf() + 1", "forward", "its result"), ("Skewed.apply(x)", "backward", "the gradient of its input")],
)
def test_the_operator_is_named_with_its_module_line_and_values(project, fault, direction, role):
    body = PROGRAM.format(fault=fault)
    done = located(project, body, "compile.wrong")
    line = case_text(body).splitlines().index("            x = torch.erf(x)") + 1
    assert f"operator: erf, {direction}, in 1\n  cases/net.py:{line}: x = torch.erf(x)\n" in done.output
    assert re.search(rf"{role}: eager \S+, compiled \S+", done.output)
    assert "\nconfirmed: " in done.output
    assert done.status == 0


def test_a_fault_of_the_whole_graph_is_not_put_on_an_operator(project):
    body = """
        @torch._dynamo.register_backend
        def wrong(graph, examples):
            return lambda *inputs: [out + 1 for out in graph(*inputs)]

        def model(x):
            return x.sin().cos().exp().tanh().sqrt().log()

        args = (torch.rand(3),)
        """
    done = located(project, body, "compile.wrong")
    assert "\nconfirmed: " not in done.output
    assert done.status == 1


def test_a_fault_in_dynamos_python_has_no_operator(project):
    body = """
        def model(x):
            try:
                return x.flatten(3)
            except IndexError:
                return x + 1

        args = (torch.ones(2),)
        """
    done = located(project, body, "compile.eager")
    assert "no operator is at fault" in done.output
    assert re.search(r"suspected line, by the traceback:\n  cases/net.py:\d+: return x.flatten", done.output)
    assert done.status == 0


def test_an_error_while_dynamo_traces_is_put_on_the_operator_that_it_names(project):
    body = """
        @torch.library.custom_op("mylib::sin", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x * 2

        def model(x):
            x = x.sin()
            doubled = twice(x)
            return doubled + 1

        args = (torch.rand(3),)
        """
    project.add("net", body, "compile = { fullgraph = true }", ["compile.eager"])
    output = project.torchcase("locate", "cases/net.py::compile.eager-cpu").output
    assert re.search(r"suspected operator: mylib::sin, .*\n  cases/net.py:\d+: doubled = twice", output)
    assert "\nNOT confirmed: " in output


def test_a_backward_pass_inside_the_compiled_function_does_not_stop_it_from_confirming(project):
    body = """
        def model(x):
            square = x * x
            cube = square * x
            torch._dynamo.graph_break()
            square.register_hook(lambda gradient: gradient * 3)
            return torch.autograd.grad(cube, x)

        args = (torch.tensor(2.0, requires_grad=True),)
        """
    output = located(project, body, "compile.aot_eager").output
    assert ": cube = square * x\n" in output and "\nconfirmed: " in output


CALLED = Operator("twice.default", "lib/net.py:4", "y = twice(x)")
TRACEBACK = "cases/a.py:9 in model: return net(x)\nlib/my net.py:7 in forward: if x.any()"


@pytest.mark.parametrize(
    ("message", "detail", "clue"),
    [
        ("no fake for torch.ops.mylib.twice.default", TRACEBACK, CALLED),
        ("mylib::other(Tensor x) aliases", "", Operator("mylib::other")),
        ("in c10::Error", TRACEBACK, Operator("", "lib/my net.py:7", "if x.any()", ("cases/a.py:9",))),
        ("a plain error", "in model", None),
    ],
)
def test_a_clue_is_the_named_operator_or_else_the_innermost_line(message, detail, clue):
    assert clue_in(Finding("raises", message, detail), [CALLED]) == clue
