"""Quantization, for training and for serving."""

import torch
from torch import nn


class RoundStraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return grad.clone()


def fake_quantize(weight, bits=4):
    levels = 2 ** (bits - 1) - 1
    scale = weight.detach().abs().max() / levels
    return RoundStraightThrough.apply(weight / scale) * scale


def ternarize(x, threshold=0.1):
    return (x.sign() * (x.abs() > threshold)).to(torch.int8)


class Int8Scorer(nn.Module):
    """Scores candidates by their ternary codes, whose products always fit in a byte."""

    def __init__(self, items):
        super().__init__()
        if items.size(1) > 127:
            raise ValueError("the codes are too long for int8 scores")
        self.register_buffer("codes", ternarize(items))

    def forward(self, queries, candidates):
        query = ternarize(queries).unsqueeze(1)
        codes = self.codes[candidates].transpose(1, 2)
        scores = query @ codes  # At fault: int8_bmm_widens
        return scores.squeeze(1)
