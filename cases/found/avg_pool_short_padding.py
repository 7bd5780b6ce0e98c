"""The backward pass of avg_pool2d refuses a padding with one item."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [
#   { mode = "compile.inductor", torch = ">=2.13,<2.16", check = "raises", match = "call 1: eager returned, compiled raised InductorError in backward: LoweringException: AssertionError: target:", says = ["aten.avg_pool2d_backward.default"], raised_in = "wrapped > avg_pool2d_backward: assert len(padding) == 2" },
#   { mode = "compile.inductor", torch = ">=2.16", check = "raises", match = "call 1: eager returned, compiled raised InductorError in backward: LoweringException: AssertionError: expected: len(padding) ==", raised_in = "wrapped > avg_pool2d_backward: raise AssertionError(\"expected: len(padding) == 2\")" },
# ]
# ///
import torch


def model(x):
    return torch.nn.functional.avg_pool2d(x, (2, 2), padding=(0,))


args = (torch.ones(1, 1, 2, 2, requires_grad=True),)
