"""An encoder pools over whichever axes its input has, for clips and for single images."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198192"
# modes = ["eager", "compile.eager"]
# devices = ["cpu"]
# ///
import nets
import torch
from torch import nn


def pooled(tokens):
    try:
        return tokens.flatten(1, 3).mean(1)
    except IndexError:
        return tokens.mean(1)


class PatchClassifier(nn.Module):
    def __init__(self, config, patch=4, classes=3):
        super().__init__()
        self.patches = nn.Conv2d(3, config.width, patch, stride=patch)
        self.encoder = nets.Encoder(config)
        self.head = nets.MLP([config.width, 16, classes], activation="gelu")

    def forward(self, images):
        tokens = self.patches(images).flatten(2).transpose(1, 2)
        return torch.log_softmax(self.head(pooled(self.encoder(tokens))), -1)


model = PatchClassifier(nets.TransformerConfig(max_length=4))
args = (nets.data.synthetic_images(2, 8),)
