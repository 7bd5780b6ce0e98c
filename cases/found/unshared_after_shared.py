"""A graph that was compiled for two views of one tensor is reused for two separate ones."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#139789"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "values", match = "output, call 2:", max_elements = 6, max_error = 20.0 }]
# ///
import torch


def model(state, delta):
    state.add_(10)
    return state * delta


shared = torch.ones(3)
calls = [(shared, shared.view(3)), (torch.ones(3), torch.ones(3))]
