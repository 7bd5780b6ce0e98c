"""The float16 gradient of overlapping 3D average pooling adds up the windows on CUDA."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63387"
# tags = ["operators"]
# devices = ["cuda"]
# # Two windows of eight elements; the middle column lies in both.
# expect.output = [[[[[5.0, 6.0]]]]]
# expect.observe.gradient = [[0.125, 0.25, 0.125], [0.125, 0.25, 0.125]]
# ///
import torch


def model(volume):
    return torch.nn.functional.avg_pool3d(volume, kernel_size=2, stride=1)


args = (torch.arange(12.0, dtype=torch.float16).reshape(1, 1, 2, 2, 3).requires_grad_(),)


def observe():
    return {"gradient": torch.autograd.grad(model(*args).sum(), args)[0][0, 0, 0]}
