"""A transposed convolution adds a scaled copy of the kernel at each input position."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#62882"
# tags = ["operators"]
# # The full convolution of image and kernel, plus the bias.
# expect.output = [[[[1.5, 12.5, 20.5], [103.5, 1234.5, 2040.5], [300.5, 3400.5, 4000.5]]]]
# ///
import torch


def model(image, kernel, bias):
    return torch.nn.functional.conv_transpose2d(image, kernel, bias)


args = (
    torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]], requires_grad=True),
    torch.tensor([[[[1.0, 10.0], [100.0, 1000.0]]]], requires_grad=True),
    torch.tensor([0.5], requires_grad=True),
)
