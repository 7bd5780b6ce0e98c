"""The index that `max` gives for a bool tensor is that of a False."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#174069"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.13", check = "values", match = "output, call 1:", max_elements = 256, max_error = 2.0 }]
# ///
import torch


def model(flags):
    return flags.max(1, keepdim=True)[1]


flags = torch.zeros(4, 8, 32, dtype=torch.bool)
flags[:, 4:] = True
args = (flags,)
