"""`_foreach_add_` of a tensor's own flip reads rows that it has already changed."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198033"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 4096, max_error = 2.0 }]
# ///
import torch


def model(x):
    torch._foreach_add_([x], [x.flip(0)])
    return x


args = (torch.arange(4096.0).view(64, 64),)
