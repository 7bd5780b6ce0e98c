"""An in-place update of an argument that is also returned."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "compile.inductor.triton", "export.nonstrict"]
# known = [{ mode = "export.nonstrict", torch = ">=2.3,<2.6", check = "aliasing", match = "output, call 1: eager shares memory with args[0], exported does not" }]
# ///
import torch


def model(state, step):
    state.mul_(0.9).add_(step, alpha=0.1)
    return state


args = (torch.randn(6), torch.randn(6))
