"""The bfloat16 minimum of -0.0 and 0.0 loses its sign."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#185610"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 2, max_error = 0.0 }]
# ///
import torch


def model(p, q):
    return torch.minimum(p, q)


args = (torch.tensor([-0.0]).bfloat16(), torch.tensor([0.0]).bfloat16())
