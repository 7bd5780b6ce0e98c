"""A re-identification network is trained as one graph, with exact statistics in its neck."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#194504"
# modes = ["eager", "compile.aot_eager"]
# devices = ["cpu"]
# compile = { fullgraph = true }
# ///
import torch
import torch.nn.functional as F
from nets import ResNet, VisionConfig, data, losses
from torch import nn


class ReIdentifier(nn.Module):
    def __init__(self, config, center_weight=5e-3):
        super().__init__()
        self.backbone = ResNet(config)
        self.centers = nn.Parameter(torch.randn(config.classes, config.widths[-1]))
        self.center_weight = center_weight

    def forward(self, crops, people):
        logits, embeddings = self.backbone(crops)
        identity = F.cross_entropy(logits, people, label_smoothing=0.1)
        return identity + self.center_weight * losses.center_loss(embeddings, self.centers, people)


def erase(images, size=2):
    top, left = torch.randint(0, images.size(-1) - size, (2,)).tolist()
    images[..., top : top + size, left : left + size] = 0
    return images


config = VisionConfig(widths=(4, 8), classes=3, head_norm="precise")
model = ReIdentifier(config).train()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def loss(output):
    return output


def calls():
    for _ in range(2):
        people = torch.arange(config.classes).repeat_interleave(2)
        yield erase(data.synthetic_images(len(people), 8)), people
        optimizer.step()
        optimizer.zero_grad()
