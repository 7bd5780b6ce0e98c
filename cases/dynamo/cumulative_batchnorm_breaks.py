"""Batch norm with a cumulative average cannot be captured as one graph in training mode."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#194504"
# tags = ["dynamo"]
# modes = ["eager", "compile.aot_eager"]
# compile = { fullgraph = true }
# ///
import torch

model = torch.nn.Sequential(torch.nn.BatchNorm1d(3, momentum=None))
args = (torch.randn(5, 3),)
