"""`log_ndtr` of a large value gives a zero of the wrong sign, which `copysign` then shows."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#187336"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 2, max_error = 4.0 }]
# ///
import torch


def model(x):
    return torch.copysign(torch.ones_like(x), torch.special.log_ndtr(x))


args = (torch.tensor([100.0]),)
