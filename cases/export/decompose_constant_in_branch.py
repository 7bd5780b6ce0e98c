"""A literal tensor inside one arm of `cond` breaks run_decompositions."""

# /// script
# [tool.torchcase]
# tags = ["export"]
# modes = ["eager", "export.nonstrict", "export.nonstrict.decomposed"]
# skip = [{ torch = "<2.2", reason = "torch.cond came in 2.2" }]
# known = [
#   { mode = "export.nonstrict*", torch = ">=2.3,<2.9", check = "raises", match = "eager returned, exported raised SpecViolationError in export: Invalid get_attr type <class 'torch.Tensor'>.", raised_in = "check > _check_graph_module: raise SpecViolationError(" },
#   { mode = "export.nonstrict.decomposed", torch = ">=2.9", check = "raises", match = "eager returned, exported raised RuntimeError in decompositions: Attempting to use FunctionalTensor on its own. Instead,", says = ["please use it with a corresponding FunctionalTensorMode()"] },
# ]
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
