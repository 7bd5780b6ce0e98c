"""A graph built for separate arguments is reused when they later overlap and one is mutated."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#139789"
# tags = ["autograd"]
# modes = ["eager", "compile.aot_eager"]
# known = [{ mode = "compile.aot_eager", torch = ">=2.1", check = "values", match = "output, call 2:", max_elements = 4, max_error = 2.0 }]
# ///
import torch


def model(state, delta):
    state.add_(10)
    return state * delta


pool = torch.arange(1.0, 6.0)


calls = [(torch.ones(3), torch.ones(3)), (pool[0:3], pool[1:4])]
