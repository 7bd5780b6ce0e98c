"""The result of `slice_scatter` is made in its input, which is zeroed afterwards."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198094"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [
#   { mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 44, max_error = 2.0 },
#   { mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "aliasing", match = "output, call 1: compiled shares memory with args[0], eager does not" },
# ]
# ///
import torch


def model(base, patch):
    merged = torch.slice_scatter(base, patch[1:3], dim=0, start=1, end=3)
    base.zero_()
    return merged


args = (torch.arange(24).view(4, 6), torch.arange(-12, 12).view(4, 6))
