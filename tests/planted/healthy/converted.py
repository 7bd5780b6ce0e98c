# /// script
# [tool.torchcase]
# modes = ["export.nonstrict.decomposed", "export.strict.onnx"]
# ///
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3)
        self.anchors = torch.nn.Parameter(torch.randn(4))

    def forward(self, image, limits, *, scale, times):
        features = self.norm(self.conv(image)).clamp(limits["low"], limits["high"]) * scale * times
        return {
            "features": features.transpose(1, 3),
            "best": features.flatten(1).argmax(1),
            "mask": None,
            "anchors": self.anchors,
        }


model = Net().eval()
low, high = torch.tensor(0.0), torch.tensor(0.5)
calls = [
    (torch.randn(2, 2, 5, 5), limits) for limits in ({"low": low, "high": high}, {"high": high, "low": low})
]
kwargs = {"scale": torch.rand(()), "times": 2}
