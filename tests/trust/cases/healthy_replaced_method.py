"""The program replaces one of torch's functions, and compiles rightly in a fresh interpreter."""

# /// script
# [tool.torchcase]
# modes = ["compile.aot_eager", "compile.inductor"]
# ///
import torch

plain = torch.Tensor.softmax
torch.Tensor.softmax = lambda self, dim: plain(self / 2, dim)


def model(x):
    return x.softmax(-1)


args = (torch.randn(2, 8),)
