"""The total of an `index_add_` with one group is read before the additions are done."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#171493"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "values", match = "output, call 1:", max_elements = 2048, max_error = 3000000000.0 }]
# ///
import torch


def model(features, group):
    energy = features**2 + 0.01
    totals = torch.zeros((group.max() + 1, 1)).index_add_(0, group, energy)
    return energy / (totals[group] + 1e-6)


args = (torch.ones(1024, 1), torch.zeros(1024, dtype=torch.long))
