"""A perceptron compiled ahead of time by AOTInductor."""

# /// script
# [tool.torchcase]
# tags = ["healthy", "slow"]
# modes = ["eager", "export.nonstrict.aoti"]
# ///
import torch

model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
args = (torch.randn(3, 4),)
