"""Of two equal results, one made under no_grad, the requires_grad flags come out wrong."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#114344"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# known = [
#   { mode = "compile.aot_eager", torch = ">=2.1,<2.6", check = "aliasing", match = "output[0], call 1: compiled shares memory with output[1], eager does not" },
#   { mode = "compile.aot_eager", torch = ">=2.1,<2.6", check = "autograd", match = "output[1], call 1: eager requires grad and is not a leaf, compiled does not require grad" },
# ]
# ///
import torch


def model(v):
    with torch.no_grad():
        frozen = v * 5
    return frozen, v * 5


args = (torch.ones(4, requires_grad=True),)
