"""Attention, and the models that are made of it."""

import torch
import torch.nn.functional as F
from torch import nn

from .cache import SlidingCache
from .layers import GatedMLP, RMSNorm
from .positions import make_positions


class Attention(nn.Module):
    def __init__(self, config, causal):
        super().__init__()
        self.heads = config.heads
        self.causal = causal
        self.qkv = nn.Linear(config.width, 3 * config.width, bias=False)
        self.out = nn.Linear(config.width, config.width, bias=False)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).reshape(batch, length, width))


class StreamingAttention(nn.Module):
    """One frame attends to a window of earlier ones."""

    def __init__(self, config):
        super().__init__()
        self.cache = SlidingCache(config.max_length, config.width)
        self.query = nn.Linear(config.width, config.width, bias=False)
        self.key_value = nn.Linear(config.width, 2 * config.width, bias=False)
        self.scale = config.width**-0.5

    def forward(self, frame, memory):
        window = self.cache(memory, frame)
        keys, values = self.key_value(window).chunk(2, dim=-1)
        weights = torch.softmax(self.query(frame) @ keys.T * self.scale, dim=-1)
        return weights @ values


class Block(nn.Module):
    def __init__(self, config, causal=False):
        super().__init__()
        self.attention_norm = RMSNorm(config.width)
        self.attention = Attention(config, causal)
        self.mlp_norm = RMSNorm(config.width)
        self.mlp = GatedMLP(config.width, config.expansion)

    def forward(self, x):
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Encoder(nn.Module):
    def __init__(self, config, causal=False):
        super().__init__()
        self.positions = make_positions(config)
        self.blocks = nn.ModuleList(Block(config, causal) for _ in range(config.depth))
        self.norm = RMSNorm(config.width)

    def forward(self, x):
        x = self.positions(x)
        for block in self.blocks:
            x = block(x)
        return self.norm(x)


class CausalLM(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.embed = nn.Embedding(config.vocab_size, config.width)
        self.body = Encoder(config, causal=True)
        self.head = nn.Linear(config.width, config.vocab_size, bias=False)
        self.apply(self.init_weights)
        if config.tie_embeddings:
            self.head.weight = self.embed.weight

    @staticmethod
    def init_weights(module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            nn.init.normal_(module.weight, std=0.1)

    def forward(self, ids):
        return self.head(self.body(self.embed(ids)))
