"""A fused chain in bfloat16, where compiled code rounds less often than eager."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "compile.inductor.triton", "export.nonstrict"]
# ///
import torch


def model(a, b):
    return ((a * b + a).tanh() * b - a).softmax(-1) + a * 3 - b


args = (torch.randn(16, 128).bfloat16(), torch.randn(16, 128).bfloat16())
