"""Settings of the library's models."""

from dataclasses import dataclass


@dataclass
class TransformerConfig:
    vocab_size: int = 32
    width: int = 8
    heads: int = 2
    depth: int = 2
    max_length: int = 16
    expansion: int = 2
    positions: str = "learned"
    tie_embeddings: bool = False

    def __post_init__(self):
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")

    @property
    def head_width(self):
        return self.width // self.heads


@dataclass
class VisionConfig:
    in_channels: int = 3
    widths: tuple = (4, 8)
    classes: int = 5
    norm: str = "batch"
    head_norm: str = "none"
