"""Extending a list from a generator that reads the list's tail is traced with the wrong inputs."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#148144"
# tags = ["export"]
# modes = ["eager", "export.strict"]
# known = [{ mode = "export.strict", torch = ">=2.1,<2.9", check = "values", match = "output, call 1:", max_elements = 4, max_error = 1.0 }]
# ///
import torch


class Chain(torch.nn.Module):
    def forward(self, v):
        stages = [v]
        stages.extend(stages[-1] * 2 for _ in range(2))
        return torch.stack(stages)


model = Chain()
args = (torch.ones(2),)
