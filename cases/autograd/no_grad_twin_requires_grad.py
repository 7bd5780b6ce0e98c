"""Of two equal results, one made under no_grad, the requires_grad flags come out wrong."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#114344"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# ///
import torch


def model(v):
    with torch.no_grad():
        frozen = v * 5
    return frozen, v * 5


args = (torch.ones(4, requires_grad=True),)
