"""The backward pass of an empty complex pseudo-inverse does not compile."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#190274"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager returned, compiled raised InductorError in backward: LoweringException: RuntimeError: self.stride(-1) must be 1", says = ["to view Float as ComplexFloat (different element sizes), but got 0"] }]
# ///
import torch


def model(x):
    return torch.pinverse(x)


args = (torch.zeros(0, 1, 1, dtype=torch.complex64, requires_grad=True),)
