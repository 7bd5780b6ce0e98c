"""A program that prints, which an exported program does not replay."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "export.nonstrict"]
# ///
import torch


def model(v):
    print("scaling")
    return v * 2


args = (torch.ones(3),)
