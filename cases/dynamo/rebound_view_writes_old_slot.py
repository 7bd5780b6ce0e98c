"""After an attribute is pointed at another row of a buffer, writes still land in the first row."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#111785"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "state", match = "model.slots, call 2:", max_elements = 12, max_error = 2.0 },
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "state", match = "model.current, call 2:", max_elements = 6, max_error = 2.0 },
# ]
# ///
import torch


class Ring(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("slots", torch.zeros(2, 3))
        self.current = self.slots[0]

    def forward(self, v):
        self.current.copy_(v)


model = Ring()


def calls():
    for row, value in enumerate((4.0, 9.0)):
        model.current = model.slots[row]
        yield (torch.full((3,), value),)
