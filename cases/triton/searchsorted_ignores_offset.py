"""`searchsorted` ignores the offset of boundaries that are a slice."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#182343"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "values", match = "output, call 1:", max_elements = 24, max_error = 1.0 }]
# ///
import torch


def model(edges, points):
    return torch.searchsorted(edges[1:], points, right=True)


args = (torch.tensor([0, 3, 7, 12]), torch.arange(12))
