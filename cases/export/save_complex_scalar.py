"""A program containing a complex Python constant cannot be saved."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#160749"
# tags = ["export"]
# modes = ["eager", "export.strict.saveload"]
# known = [
#   { mode = "export.strict.saveload", torch = ">=2.1,<2.3", check = "raises", match = "eager returned, exported raised SerializeError in save: Failed serializing node mul in graph: graph():", raised_in = "serialize > serialize_graph: raise SerializeError(f\"Failed serializing node {node} in graph:\\n{graph" },
#   { mode = "export.strict.saveload", torch = ">=2.3,<2.9", check = "raises", match = "eager returned, exported raised SerializeError in save: Failed serializing node mul in graph: %mul : [num_users=1] =", says = ["call_function[target=torch.ops.aten.mul.Tensor](args =", "2j), kwargs = {})"] },
# ]
# ///
import torch


class Rotate(torch.nn.Module):
    def forward(self, phase):
        return phase * 2j


model = Rotate()
args = (torch.ones(3),)
