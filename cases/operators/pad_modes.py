"""Each padding mode extends a row as documented."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#62814"
# tags = ["operators"]
# expect.output.constant = [[[0, 0, 1, 2, 3, 0]]]
# expect.output.reflect = [[[3, 2, 1, 2, 3, 2]]]
# expect.output.replicate = [[[1, 1, 1, 2, 3, 3]]]
# expect.output.circular = [[[2, 3, 1, 2, 3, 1]]]
# known = [{ mode = "export.nonstrict", torch = ">=2.3,<2.4", check = "raises", match = "call 1: eager returned, exported raised RuntimeError in backward: derivative for aten::copy is not implemented", raised_in = "backward > _engine_run_backward: return Variable._execution_engine.run_backward(  # Calls into the C" }]
# ///
import torch


def model(row):
    modes = ("constant", "reflect", "replicate", "circular")
    return {mode: torch.nn.functional.pad(row, (2, 1), mode) for mode in modes}


args = (torch.tensor([[[1.0, 2.0, 3.0]]], requires_grad=True),)
