"""An atomic add has no mask, so the lanes past the end add the bias too."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#178871"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "values", match = "output, call 1:", max_elements = 2, max_error = 3.0 }]
# ///
import torch


def model(values, bias, rows):
    return torch.zeros(1, 1).scatter_reduce(0, rows.unsqueeze(-1), values + bias, "sum")


args = (torch.randn(3, 1), torch.tensor([0.25]), torch.zeros(3, dtype=torch.long))
