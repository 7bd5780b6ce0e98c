"""Turning a parity test on a dynamic size into a float makes the compiler assert."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197810"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# compile = { dynamic = true, fullgraph = true }
# ///
import torch


def model(seq):
    is_even = seq.size(0) % 2 == 0
    return seq * float(is_even)


args = (torch.ones(4),)
