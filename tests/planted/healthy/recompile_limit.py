# /// script
# [tool.torchcase]
# modes = ["compile.eager"]
# ///
import torch


def model(v, name):
    return v * len(name)


calls = [(torch.ones(1), "x" * n) for n in range(10)]
