"""A keyword spotter attends to a sliding window of audio frames."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197829"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# grad = false
# ///
import torch
from nets import GatedMLP, RMSNorm, StreamingAttention, TransformerConfig
from torch import nn

KEYWORDS = ["silence", "yes", "no", "stop"]
BANDS = 6


def log_spectrum(wave, size=10):
    frames = wave.unfold(0, size, size // 2) * torch.hann_window(size)
    return torch.fft.rfft(frames).abs().add(1e-3).log()


class Spotter(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.frontend = nn.Linear(BANDS, config.width)
        self.norm = RMSNorm(config.width)
        self.attention = StreamingAttention(config)
        self.mlp = GatedMLP(config.width)
        self.classifier = nn.Linear(config.width, len(KEYWORDS))

    def encode(self, frames):
        return self.norm(self.frontend(frames))

    def forward(self, frame, memory):
        x = self.encode(frame)
        hidden = x + self.attention(x, memory)
        hidden = hidden + self.mlp(hidden)
        return self.classifier(hidden).log_softmax(-1), x


config = TransformerConfig(width=8, max_length=5)
model = Spotter(config).eval()
spectrum = log_spectrum(torch.sin(torch.arange(40.0) ** 1.5 / 9) + 0.1 * torch.randn(40))

with torch.no_grad():
    memory = model.attention.cache.allocate()
    memory += model.encode(spectrum[: config.max_length].flip(0))

args = (spectrum[config.max_length :][:1], memory)
