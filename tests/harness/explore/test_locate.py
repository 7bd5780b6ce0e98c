"""`torchcase locate`, on faults that a backend plants in one operator."""

import re

import pytest

from case_project import case_text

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
    assert done.status == 0
