"""Hiding a submodule behind an instance-dict entry between calls goes unnoticed."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197859"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [{ mode = "compile.eager", torch = ">=2.1,<2.16", check = "values", match = "output, call 2:", max_elements = 4, max_error = 3.0 }]
# ///
import torch


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.act = torch.nn.ReLU()

    def forward(self, v):
        return self.act(v)


model = Head()


def calls():
    yield (torch.tensor([-1.0, 2.0]),)
    model.__dict__["act"] = torch.nn.Sigmoid()
    yield (torch.tensor([-1.0, 2.0]),)
