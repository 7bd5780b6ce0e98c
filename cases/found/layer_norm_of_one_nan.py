"""The variance of a single NaN is taken to be 0."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# ignore = [{ check = "unchecked", reason = "NaN is the right result" }]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 1:", max_elements = 2, max_nonfinite = 2, max_error = 0.0 }]
# ///
import torch


def model(x):
    return torch.native_layer_norm(x, (1,), None, None, 1e-5)[2]


args = (torch.tensor([torch.nan]),)
