"""The elementwise minimum of a negative and a positive zero has the opposite sign bit."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#194347"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# known = [{ mode = "compile.inductor", device = "cpu", torch = ">=2.1", check = "values", match = "output, call 1:", max_elements = 2, max_error = 0.0 }]
# ///
import torch


def model(p, q):
    return p.minimum(q)


args = (torch.tensor([-0.0, 2.0]), torch.tensor([0.0, 5.0]))
