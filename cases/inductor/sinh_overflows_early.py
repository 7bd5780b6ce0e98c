"""sinh overflows to infinity for float32 arguments whose true result still fits."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#183763"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13,<2.16", check = "values", match = "output, call 1:", max_elements = 8, max_nonfinite = 8, max_error = 0.0 }]
# ///
import torch


def model(v):
    return v.sinh()


# Six elements: with fewer, Inductor emits scalar code on AVX-512, which is right.
args = (torch.tensor([1.0, 89.0, -89.3] * 2),)
