"""Reflection padding of a channels-last image returns a plain contiguous layout."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#179442"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.1,<2.13", check = "strides", match = "output, call 1: eager strides (256, 1, 32, 4), compiled strides (256, 64, 8, 1)" }]
# ///
import torch


def model(image):
    return torch.nn.functional.pad(image, [1, 1, 1, 1], "reflect")


args = (torch.randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last),)
