"""A `sorter` that points outside the sequence is not refused."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# known = [
#   { mode = "compile.inductor.triton", torch = ">=2.13", check = "raises", match = "call 1: eager raised RuntimeError, compiled returned" },
#   { mode = "compile.inductor.triton", torch = ">=2.13", check = "bounds", match = "triton_poi_fused_searchsorted, call 1: a Triton kernel loads outside its tensor" },
# ]
# ///
import torch


def model(x, values, sorter):
    return torch.searchsorted(x, values, sorter=sorter)


args = (
    torch.ones(1),
    torch.ones(1),
    torch.tensor([1]),
)
