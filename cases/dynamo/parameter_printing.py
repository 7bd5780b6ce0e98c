"""A Parameter built after a graph break prints as a plain tensor with a grad_fn."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#127697"
# tags = ["dynamo", "smoke"]
# modes = ["eager", "compile.eager", "compile.aot_eager", "compile.inductor", "export.strict", "export.nonstrict"]
# skip = [{ mode = "export.strict", reason = "the bug needs a graph break, which strict export refuses" }]
# known = [
#   { mode = "compile.aot_eager", torch = ">=2.4,<2.8", check = "stdout", match = "call 1: eager printed '[Parameter containing:', compiled printed '[tensor([1., 1.],", max_elements = 3 },
#   { mode = "compile.inductor", torch = ">=2.4,<2.8", check = "stdout", match = "call 1: eager printed '[Parameter containing:', compiled printed '[tensor([1., 1.],", max_elements = 3 },
#   { mode = "compile.eager", torch = ">=2.4,<2.8", check = "stdout", match = "call 1: eager printed '[Parameter containing:', compiled printed '[tensor([1., 1.],", max_elements = 3 },
# ]
# ///
import torch


def fresh():  # Inlining this helper hides the bug.
    return torch.nn.Parameter(torch.ones(2))


def model():
    bag = []
    print("start")  # The graph break.
    bag.append(fresh())
    print(bag)
