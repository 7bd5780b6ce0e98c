"""`index_add` on an expanded tensor adds every row into the one that they share."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#183986"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 64, max_error = 3.0 }]
# ///
import torch


def model(values, rows):
    return torch.zeros(1, 8).expand(4, -1).index_add(0, rows, values)


args = (torch.ones(3, 8), torch.tensor([0, 1, 0]))
