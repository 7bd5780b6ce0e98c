"""Floor division of 1 by minus infinity gives zero, where eager gives -1."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#188048"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 2, max_error = 2.0 }]
# ///
import torch


def model(dividend, divisor):
    return torch.div(dividend, divisor, rounding_mode="floor")


args = (torch.ones(2, dtype=torch.float64), torch.tensor([torch.inf, -torch.inf], dtype=torch.float64))
