"""Building blocks for small language, vision and recommendation models."""

from . import data, losses
from .cache import SlidingCache
from .config import TransformerConfig, VisionConfig
from .layers import MLP, GatedMLP, RMSNorm
from .quant import Int8Scorer, fake_quantize
from .transformer import Block, CausalLM, Encoder, StreamingAttention
from .vision import ConvBlock, ResNet

__all__ = [
    "MLP",
    "Block",
    "CausalLM",
    "ConvBlock",
    "Encoder",
    "GatedMLP",
    "Int8Scorer",
    "RMSNorm",
    "ResNet",
    "SlidingCache",
    "StreamingAttention",
    "TransformerConfig",
    "VisionConfig",
    "data",
    "fake_quantize",
    "losses",
]
