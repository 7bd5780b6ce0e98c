"""A batched product of int8 matrices with a single row comes back as int64."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#191308"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.4,<2.16", check = "dtype", match = "output, call 1: eager int8, compiled int64", max_elements = 0 }]
# ///
import torch


def model(row, basis):
    return row @ basis


row = torch.tensor([[[1, 2, 3]]], dtype=torch.int8)


args = (row, torch.full((1, 3, 3), 2, dtype=torch.int8))
