"""An out-of-place scatter that is also copied back into its input is returned as that input."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#195451"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# known = [{ mode = "compile.inductor", torch = ">=2.3", check = "aliasing", match = "output, call 1: compiled shares memory with args[0], eager does not" }]
# ///
import torch


def model(table, rows):
    fresh = table.slice_scatter(rows, dim=0, start=2, end=4)
    table.copy_(fresh)
    return fresh


args = (torch.zeros(6), torch.tensor([7.0, 9.0]))
