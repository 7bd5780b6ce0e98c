"""An input that only feeds an output left out of the loss gets a zero gradient instead of None."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#131794"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# known = [{ mode = "compile.aot_eager", torch = ">=2.1", check = "gradients", match = "gradient of args[1], call 1: eager None, compiled torch.Tensor" }]
# ///
import torch


def model(main, aux):
    return main.exp(), aux.exp()


args = (torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True))


def loss(output):
    return output[0].sum()
