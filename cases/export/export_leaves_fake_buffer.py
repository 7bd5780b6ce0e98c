"""Exporting a module that fills a None buffer on first use leaves a fake tensor in the original."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#163189"
# tags = ["export"]
# modes = ["eager", "export.nonstrict"]
# known = [
#   { mode = "export.nonstrict", torch = ">=2.6", check = "source", match = "model.bias: export changed it from None to torch._subclasses.fake_tensor.FakeTensor in the user's own module" },
#   { mode = "export.nonstrict", torch = ">=2.3,<2.6", check = "raises", match = "eager returned, exported raised RuntimeError in export: Attempting to use FunctionalTensor on its own. Instead, please", says = ["use it with a corresponding FunctionalTensorMode()"] },
# ]
# ///
import torch


class LazyBias(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("bias", None)

    def forward(self, v):
        if self.bias is None:
            self.bias = torch.ones_like(v)
        return v + self.bias


model = LazyBias()
args = (torch.ones(3),)
