"""Captured tensors lose their dotted names."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#116086"
# tags = ["export", "smoke"]
# modes = ["eager", "compile.inductor", "export.dynamo", "export.strict", "export.nonstrict"]
# known = [
#   { mode = "export.strict", torch = ">=2.1,<2.3", check = "names", match = "the state_dict lost enc_block.gain, enc_block.shift" },
#   { mode = "export.strict", torch = ">=2.1,<2.3", check = "names", match = "the program lost the constant's name enc_block.table" },
#   { mode = "export.dynamo", torch = ">=2.1,<2.3", check = "names", match = "dynamo_flat_name_to_original_fqn lacks enc_block.gain, enc_block.shift" },
# ]
# ///
import torch


class Leaf(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.full((2,), 2.0))
        self.register_buffer("shift", torch.ones(2))
        self.table = torch.tensor([3.0, 4.0])

    def forward(self, v):
        return v * self.gain + self.shift + self.table


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.enc_block = Leaf()

    def forward(self, v):
        return self.enc_block(v)


model = Net()
args = (torch.ones(2),)
