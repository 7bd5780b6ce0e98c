# /// script
# [tool.torchcase]
# modes = ["export.nonstrict.decomposed", "export.strict.onnx"]
# ///
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3)

    def forward(self, image, *, scale, times):
        features = self.norm(self.conv(image)).relu() * scale * times
        return {
            "features": features.transpose(1, 3),
            "best": features.flatten(1).argmax(1),
            "mask": None,
        }


model = Net().eval()
calls = [(torch.randn(2, 2, 5, 5),) for _ in range(2)]
kwargs = {"scale": torch.rand(()), "times": 2}
