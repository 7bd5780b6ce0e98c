"""The backward pass updates a buffer, as float8 scaling does. Compiled, it does not."""

import _wrong
import torch


class Track(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, amax):
        ctx.amax = amax
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        if not torch.compiler.is_compiling():  # the planted bug
            ctx.amax.copy_(grad.abs().max())
        return grad, None


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("amax", torch.zeros(()))

    def forward(self, x):
        return Track.apply(x, self.amax)


_wrong.outputs(lambda o: o)
model = Net()
args = (torch.randn(4, requires_grad=True),)
