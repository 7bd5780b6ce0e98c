"""With `max-autotune`, `addmm` cannot be lowered if its bias has no dimensions."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197107"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# compile.mode = "max-autotune-no-cudagraphs"
# known = [{ mode = "compile.inductor.triton", torch = ">=2.13,<2.16", check = "raises", match = "call 1: eager returned, compiled raised InductorError: LoweringException: IndexError: list index out of range", raised_in = "wrapped > tuned_addmm: inp.get_stride()[0] == 0" }]
# ///
import torch


def model(bias, left, right):
    return torch.addmm(bias, left, right)


args = (torch.tensor(0.5), torch.randn(2, 2), torch.randn(2, 3))
