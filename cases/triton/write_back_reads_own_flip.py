"""The write-back to an input is fused with a read of its flip."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198270"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 4096, max_error = 2.0 }]
# ///
import torch


def model(x):
    x.index_put_((torch.arange(len(x)),), x * 2)
    x.add_(x.flip(0))
    return x


args = (torch.arange(4096.0).view(64, 64),)
