"""When one tensor is given as the example for two arguments, the program reads only one of them."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#139805"
# tags = ["export"]
# modes = ["eager", "export.nonstrict"]
# known = [{ mode = "export.nonstrict", torch = ">=2.6", check = "values", match = "output, call 2:", max_elements = 6, max_error = 2.0 }]
# ///
import torch


class Gap(torch.nn.Module):
    def forward(self, left, right):
        return left * 2 - right


both = torch.ones(3)


model = Gap()
calls = [(both, both), (torch.full((3,), 5.0), torch.ones(3))]
