"""A tensor made with a new_* method of a subclass instance is returned as a plain Tensor."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#149975"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [{ mode = "compile.eager", torch = ">=2.3,<2.9", check = "type", match = "output, call 1: eager Tagged, compiled torch.Tensor" }]
# ///
import torch


class Tagged(torch.Tensor):
    pass


getattr(torch._dynamo.config, "traceable_tensor_subclasses", set()).add(Tagged)


def model(v):
    return (v + 1).as_subclass(Tagged).new_zeros(3)


args = (torch.ones(2),)
