"""Unflattening loses a weight that sibling modules share."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#125192"
# tags = ["export", "smoke"]
# modes = ["eager", "compile.inductor", "export.strict", "export.strict.unflatten", "export.nonstrict.unflatten"]
# known = [
#   { mode = "export.strict", torch = ">=2.6,<2.9", check = "names", match = "the state_dict lost steps.0.gain, steps.1.gain" },
#   { mode = "export.strict*", torch = ">=2.1,<2.4", check = "names", match = "the state_dict lost steps.0.gain, steps.1.gain" },
#   { mode = "export.strict", torch = ">=2.4,<2.6", check = "names", match = "the state_dict lost steps.1.gain, steps.2.gain" },
#   { mode = "export.strict", torch = ">=2.9", check = "names", match = "the state_dict lost steps.1.gain, steps.2.gain" },
#   { mode = "export.nonstrict.unflatten", torch = ">=2.3,<2.4", check = "ties", match = "steps.0.gain, steps.1.gain, steps.2.gain are one tensor in eager and separate tensors when exported" },
#   { mode = "export.strict.unflatten", torch = ">=2.3,<2.4", check = "raises", match = "call 1: eager returned, exported raised RuntimeError: Expected positional argument for parameter arg1_1, but one was not passed" },
# ]
# ///
import torch


class Scale(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, v):
        return v * self.gain + 1


class Chain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        gain = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
        self.steps = torch.nn.ModuleList(Scale(gain) for _ in range(3))

    def forward(self, v):
        for step in self.steps:
            v = step(v)
        return v


model = Chain()
args = (torch.ones(2),)
