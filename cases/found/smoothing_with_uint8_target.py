"""Cross entropy with label smoothing does not export with a uint8 target."""

# /// script
# [tool.torchcase]
# modes = ["eager", "export.nonstrict"]
# devices = ["cpu"]
# known = [{ mode = "export.nonstrict", torch = ">=2.13", check = "raises", match = "eager returned, exported raised RuntimeError in export: gather(): Expected dtype int32/int64 for index, but got", says = ["torch.uint8"], raised_in = "model: return torch.nn.functional.cross_entropy(x, target, ignore_index=1, label_smoothing=0.15, red" }]
# ///
import torch


def model(x, target):
    return torch.nn.functional.cross_entropy(x, target, ignore_index=1, label_smoothing=0.15, reduction="sum")


args = (
    torch.ones(1, 3),
    torch.tensor([1], dtype=torch.uint8),
)
