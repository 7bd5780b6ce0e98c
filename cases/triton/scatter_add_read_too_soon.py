"""A gather from a one-row `scatter_add_` target returns what it held before."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#191571"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "values", match = "output, call 1:", max_elements = 64, max_error = 2.0 }]
# ///
import torch


def model(values, rows):
    total = torch.zeros(1, 4).scatter_add_(0, rows.unsqueeze(-1).expand(-1, 4), values)
    return total.index_select(0, rows)


args = (torch.randn(8, 4), torch.zeros(8, dtype=torch.long))
