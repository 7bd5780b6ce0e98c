"""An argument that overlaps another and is written to gets no gradient."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [
#   { mode = "compile.inductor", torch = ">=2.13", check = "gradients", match = "gradient of args[0], call 1: eager torch.Tensor, compiled None" },
#   { mode = "compile.inductor", torch = ">=2.13", check = "gradients", match = "gradient of args[1], call 1: eager torch.Tensor, compiled None" },
# ]
# ///
import torch


def model(state, delta):
    state.add_(10)
    return state * delta


memory = torch.ones(4, requires_grad=True).clone()
args = (memory[:-1], memory[1:])
