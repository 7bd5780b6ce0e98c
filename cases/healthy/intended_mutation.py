"""An in-place update of an argument that is also returned."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "export.nonstrict"]
# ///
import torch


def model(state, step):
    state.mul_(0.9).add_(step, alpha=0.1)
    return state


args = (torch.randn(6), torch.randn(6))
