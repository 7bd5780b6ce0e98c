"""A `cumsum` over 129 rows cannot be generated after a broadcast add."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#180221"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor.triton", torch = ">=2.10,<2.13", check = "raises", match = "call 1: eager returned, compiled raised InductorError: TypeError: list indices must be integers or slices, not NoneType", raised_in = "load > get_block_shape: shape[tree_match[0].tensor_dim] = str(cls.get_block_size(tree_match[0]))" }]
# ///
import torch


def model(sequence, bias):
    return torch.cumsum(sequence + bias, dim=1)


args = (torch.randn(1, 129, 64), torch.randn(64))
