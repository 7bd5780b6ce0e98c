"""A convolution block in training mode updates its running statistics."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "compile.inductor.triton", "export.nonstrict"]
# known = [{ mode = "export.nonstrict", torch = ">=2.3,<2.6", check = "raises", match = "call 1 and 1 more: eager returned, exported raised RuntimeError in backward: one of the variables needed for gradient computation has been", says = ["modified by an inplace operation: [torch.FloatTensor [8]] is at version 2; expected version 1 instead. Hint: enable"] }]
# ///
import torch

model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 8, 3, padding=1),
    torch.nn.BatchNorm2d(8),
    torch.nn.ReLU(),
    torch.nn.MaxPool2d(2),
)
calls = [(torch.randn(4, 3, 16, 16),) for _ in range(2)]
