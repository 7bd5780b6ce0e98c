"""An early-exit classifier calibrates its answer when the first stage is sure."""

# /// script
# [tool.torchcase]
# modes = ["eager", "export.nonstrict.decomposed"]
# devices = ["cpu"]
# ///
import nets
import torch
from torch import nn


def calibrated(scores):
    return scores * torch.tensor([1.1, 0.9, 1.0, 1.2, 0.8])  # At fault: decompose_constant_in_branch


def flattened(scores):
    return scores / 2


class EarlyExit(nn.Module):
    def __init__(self, config, threshold=0.21):
        super().__init__()
        self.backbone = nets.ResNet(config)
        self.refine = nets.MLP([config.widths[-1], 8, config.classes])
        self.threshold = threshold

    def forward(self, images):
        logits, embedding = self.backbone(images)
        is_sure = logits.softmax(-1).amax(-1).mean() > self.threshold
        scores = torch.cond(
            is_sure, calibrated, flattened, (logits,)
        )  # At fault: decompose_constant_in_branch
        return (scores + 0.1 * self.refine(embedding)).softmax(-1)


model = EarlyExit(nets.VisionConfig(norm="group")).eval()
args = (nets.data.synthetic_images(2, 8),)
