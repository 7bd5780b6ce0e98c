"""An int64 range is multiplied in 32 bits, and wraps."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#175966"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9", check = "values", match = "output, call 1:", max_elements = 6, max_error = 2.0 }]
# ///
import torch


def model(x):
    return torch.arange(6, device=x.device) * torch.tensor([900_000_000], device=x.device)


args = (torch.ones(2),)
