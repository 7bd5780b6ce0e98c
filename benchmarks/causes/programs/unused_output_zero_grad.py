"""A classifier has an auxiliary head, whose loss is switched off late in training."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#131794"
# modes = ["eager", "compile.aot_eager"]
# devices = ["cpu"]
# ///
import nets
import torch
import torch.nn.functional as F
from torch import nn

EPOCH, AUXILIARY_UNTIL = 80, 60


class WithRotationHead(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.backbone = nets.ResNet(config)
        self.rotation = nets.MLP([config.widths[-1], 8, 4], activation="silu")
        self.temperature = nn.Parameter(torch.ones(()))

    def forward(self, images):
        logits, embedding = self.backbone(images)
        return logits / self.temperature, self.rotation(embedding)


def rotated(images):
    turns = torch.arange(len(images)) % 4
    return torch.stack([image.rot90(int(n), (1, 2)) for image, n in zip(images, turns, strict=True)]), turns


config = nets.VisionConfig(norm="group")
images, turns = rotated(nets.data.synthetic_images(4, 8))
labels = torch.randint(0, config.classes, (4,))
model = WithRotationHead(config)
args = (images,)


def loss(output):
    logits, rotation = output
    total = F.cross_entropy(logits, labels, label_smoothing=0.1)
    if EPOCH < AUXILIARY_UNTIL:
        total = total + 0.3 * F.cross_entropy(rotation, turns)
    return total
