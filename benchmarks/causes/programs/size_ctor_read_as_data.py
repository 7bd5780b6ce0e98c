"""A variational encoder from an old code base makes its noise with the legacy constructor."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#196467"
# modes = ["eager", "compile.eager"]
# devices = ["cpu"]
# ///
import nets
import torch
from torch import nn

LATENT = 2


class Posterior(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.moments = nets.MLP([width, 8, 2 * LATENT], activation="tanh")

    def noise(self, mean):
        noise = torch.Tensor(mean.shape)
        return noise.normal_() if self.training else noise.zero_()

    def forward(self, features):
        mean, log_variance = self.moments(features).chunk(2, -1)
        noise = self.noise(mean)
        divergence = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(1)
        return mean + noise * (0.5 * log_variance).exp(), noise, divergence


class Autoencoder(nn.Module):
    def __init__(self, config, size):
        super().__init__()
        self.encoder = nets.ResNet(config)
        self.posterior = Posterior(config.widths[-1])
        self.decoder = nets.MLP([LATENT, 16, config.in_channels * size * size])

    def forward(self, images):
        latent, noise, divergence = self.posterior(self.encoder(images)[1])
        return {"images": self.decoder(latent).view_as(images), "noise": noise, "divergence": divergence}


model = Autoencoder(nets.VisionConfig(), size=8).eval()
args = (nets.data.synthetic_images(3, 8),)
