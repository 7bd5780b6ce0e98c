"""Stripping a prefix from a local state dict raises under compile."""

# /// script
# [tool.torchcase]
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# expect.output = { weight = [2.0, 2.0] }
# known = [
#   { mode = "compile.eager", torch = ">=2.1,<2.3", check = "raises", match = "call 1: eager returned, compiled raised TorchRuntimeError: Failed running call_function <function", says = ["consume_prefix_in_state_dict_if_present at", ">(*({'module.weight': FakeTensor(..., size=(2,))}, 'module.'), **{}): 'immutable_dict' object does not support"], raised_in = "model: consume_prefix_in_state_dict_if_present(state, \"module.\")" },
#   { mode = "compile.eager", torch = ">=2.13,<2.16", check = "raises", match = "call 1: eager returned, compiled raised TorchRuntimeError: RuntimeError when making fake tensor call:", says = ["TypeError(\"'immutable_dict' object does not support mutation. If you are attempting to modify the kwargs or args of a"], raised_in = "model: consume_prefix_in_state_dict_if_present(state, \"module.\")" },
#   { mode = "compile.eager", torch = ">=2.9,<2.13", check = "raises", match = "call 1: eager returned, compiled raised TorchRuntimeError: Dynamo failed to run FX node with fake tensors: call_function", says = ["<function consume_prefix_in_state_dict_if_present at", ">(*({'module.weight': FakeTensor(..., size=(2,))}, 'module.'), **{}): got TypeError(\"'immutable_dict' object does not"], raised_in = "model: consume_prefix_in_state_dict_if_present(state, \"module.\")" },
# ]
# ///
import torch
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present


def model(v):
    state = {"module.weight": v + 1}
    consume_prefix_in_state_dict_if_present(state, "module.")
    return state


args = (torch.ones(2),)
