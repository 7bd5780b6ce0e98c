"""torch.func.grad differentiates a custom Function's forward and never uses its hand-written backward."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#193279"
# tags = ["dynamo"]
# modes = ["eager", "compile.aot_eager"]
# known = [
#   { mode = "compile.aot_eager", torch = ">=2.6,<2.16", check = "values", match = "output, call 1:", max_elements = 4, max_error = 2.0 },
#   { mode = "eager", torch = ">=2.3,<2.4", check = "raises", match = "call 1: eager raised RuntimeError: clone is not supported by NestedIntSymNode", raised_in = "<module> > __torch_function__: return func(*args, **kwargs)" },
#   { mode = "compile.aot_eager", torch = ">=2.1,<2.4", check = "raises", match = "call 1: eager returned, compiled raised InternalTorchDynamoError: Cannot access data pointer of Tensor that doesn't have storage", raised_in = "<resume in model>: return torch.func.grad(lambda u: PassThroughRound.apply(u).sum())(v)" },
#   { mode = "compile.aot_eager", torch = ">=2.4,<2.6", check = "unchecked", match = "no graph was captured, so the compiler was not tested" },
# ]
# ///
import torch


class PassThroughRound(torch.autograd.Function):
    @staticmethod
    def forward(v):
        return v.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, upstream):
        return upstream * 1.0


def model(v):
    return torch.func.grad(lambda u: PassThroughRound.apply(u).sum())(v)


args = (torch.tensor([0.2, 1.7]),)
