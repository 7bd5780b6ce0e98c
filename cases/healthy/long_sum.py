"""A float32 sum over a million terms that mostly cancel."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "compile.inductor.triton", "export.nonstrict"]
# [[tool.torchcase.ignore]]
# mode = "compile.inductor"
# torch = "<2.13"
# check = "values"
# reason = "older Inductor loses about 2e-4 in a long variance, more or less by thread count and vector width"
# ///
import torch


def model(v):
    return (v * 1.5).sum(), v.var()


args = (torch.randn(1_000_000),)
