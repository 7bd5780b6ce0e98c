"""A perceptron with active dropout."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "compile.inductor.triton", "export.nonstrict"]
# ///
import torch

model = torch.nn.Sequential(
    torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Dropout(0.3), torch.nn.Linear(64, 8)
)
args = (torch.randn(16, 32),)
