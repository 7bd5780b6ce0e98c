"""Stripping a prefix from a local state dict raises under compile."""

# /// script
# [tool.torchcase]
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# expect.output = { weight = [2.0, 2.0] }
# ///
import torch
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present


def model(v):
    state = {"module.weight": v + 1}
    consume_prefix_in_state_dict_if_present(state, "module.")
    return state


args = (torch.ones(2),)
