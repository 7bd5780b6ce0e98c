"""A literal tensor inside one arm of `cond` breaks run_decompositions."""

# /// script
# [tool.torchcase]
# tags = ["export"]
# modes = ["eager", "export.nonstrict", "export.nonstrict.decomposed"]
# ///
import torch


class Gate(torch.nn.Module):
    def forward(self, level):
        return torch.cond(
            level.sum() > 0,
            lambda v: v * torch.tensor([1.0, 2.0]),
            lambda v: -v,
            (level,),
        )


level = torch.ones(2)
model = Gate()
args = (level,)
