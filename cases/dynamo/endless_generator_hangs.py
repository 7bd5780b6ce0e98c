"""Zipping a finite list with an endless generator never finishes tracing."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#133879"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# timeout = 20
# known = [
#   { mode = "compile.eager", torch = ">=2.1,<2.6", check = "timeout", match = "call 1: the process was still running" },
#   { mode = "compile.eager", torch = ">=2.6,<2.9", check = "unchecked", match = "no graph was captured, so the compiler was not tested" },
# ]
# ///
import torch


def naturals():
    n = 1
    while True:
        yield n
        n += 1


def model(parts):
    return sum(p * w for p, w in zip(parts, naturals()))


args = ([torch.ones(2), torch.ones(2)],)
