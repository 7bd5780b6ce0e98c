"""`addmm` before a pointwise operator is split up without its `alpha` and `beta`."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#167313"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.10", check = "values", match = "output, call 1:", max_elements = 8, max_error = 3.0 }]
# ///
import torch


def model(bias, left, right):
    return torch.addmm(bias, left, right, alpha=0.5, beta=0.5).relu()


args = (torch.rand(2), torch.rand(2, 3), torch.rand(3, 2))
