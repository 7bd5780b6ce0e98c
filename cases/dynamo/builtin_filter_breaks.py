"""The filter builtin cannot be traced, so a full graph is refused."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#128944"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# compile = { fullgraph = true }
# ///
import torch


def model(items):
    return sum(filter(lambda t: t.ndim == 2, items))


args = ([torch.ones(2, 2), torch.ones(2), torch.eye(2)],)
