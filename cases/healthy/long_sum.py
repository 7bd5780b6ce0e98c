"""A float32 sum over a million terms that mostly cancel."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "export.nonstrict"]
# ///
import torch


def model(v):
    return (v * 1.5).sum(), v.var()


args = (torch.randn(1_000_000),)
