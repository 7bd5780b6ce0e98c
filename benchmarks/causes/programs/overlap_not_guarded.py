"""An audio filter takes the gain out of a frame in place, and mixes in the frame before it."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#139789"
# script = true
# modes = ["eager", "as_written"]
# devices = ["cpu"]
# ///
import math
from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Framing:
    rate: int = 8000
    size: int = 16
    hop: int = 8
    bands: int = 4

    def starts(self, length):
        return range(self.hop, length - self.size + 1, self.hop)


def chirp(framing, seconds, low=200.0, high=1200.0):
    time = torch.arange(int(framing.rate * seconds)) / framing.rate
    frequency = low + (high - low) * time / seconds
    return torch.sin(2 * math.pi * frequency * time)


def with_noise(signal, decibels):
    noise = torch.randn_like(signal)
    scale = signal.norm() / noise.norm() / 10 ** (decibels / 20)
    return signal + scale * noise + 0.25


def triangles(bins, bands):
    centres = torch.linspace(0, bins - 1, bands)
    width = (bins - 1) / (bands - 1)
    distance = (torch.arange(bins)[:, None] - centres).abs()
    return (1 - distance / width).clamp(min=0)


class BandMask(nn.Module):
    def __init__(self, framing):
        super().__init__()
        self.register_buffer("filters", triangles(framing.size, framing.bands))
        self.hidden = nn.Linear(framing.bands, 8)
        self.gains = nn.Linear(8, framing.bands)

    def forward(self, frame):
        energy = (frame.square() @ self.filters + 1e-6).log()
        gains = torch.sigmoid(self.gains(torch.tanh(self.hidden(energy))))
        return gains @ self.filters.T


class Denoiser(nn.Module):
    def __init__(self, framing, feedback=0.4):
        super().__init__()
        self.mask = BandMask(framing)
        self.feedback = feedback
        self.register_buffer("window", torch.hann_window(framing.size))

    def forward(self, frame, previous):
        frame.sub_(frame.mean())
        mixed = frame + self.feedback * previous
        return mixed * self.mask(mixed) * self.window


def overlap_add(frames, framing):
    signal = torch.zeros(framing.hop * (len(frames) - 1) + framing.size)
    for number, frame in enumerate(frames):
        start = number * framing.hop
        signal[start : start + framing.size] += frame
    return signal


def warm_up(step, framing):
    silence = torch.zeros(framing.size)
    step(silence.clone(), silence)


def denoise(step, signal, framing):
    frames = []
    for start in framing.starts(len(signal)):
        frame = signal[start : start + framing.size]
        previous = signal[start - framing.hop :][: framing.size]
        frames.append(step(frame, previous))
    return overlap_add(frames, framing)


def main():
    torch.manual_seed(0)
    framing = Framing()
    step = torch.compile(Denoiser(framing).eval(), backend="aot_eager")
    noisy = with_noise(chirp(framing, seconds=0.005), decibels=10)
    with torch.no_grad():
        warm_up(step, framing)
        cleaned = denoise(step, noisy, framing)
    assert cleaned.isfinite().all()


if __name__ == "__main__":
    main()
