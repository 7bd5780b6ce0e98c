"""Defines the loss that is differentiated when a case has no `loss`.

`repro` quotes these functions, so they use nothing but torch, the standard library and each other.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

import torch


def weighted_sum(
    tensors: dict[str, torch.Tensor], shield: Callable[[], Any] = contextlib.nullcontext
) -> torch.Tensor | None:
    """Sums the tensors with random weights, seeded by their paths. In a plain sum, wrong gradients cancel."""
    total = None
    with torch.inference_mode(False), torch.enable_grad():
        for path, tensor in tensors.items():
            if tensor.requires_grad:
                term = weighted(tensor, zlib.crc32(path.encode()), shield)
                total = term if total is None else total + term.to(total.device)
    return total


def weighted(tensor: torch.Tensor, seed: int, shield: Callable[[], Any]) -> torch.Tensor:
    if type(tensor).__name__ == "DTensor":
        tensor = tensor.full_tensor()
    if tensor.is_nested:
        return sum(weighted(row, seed + index, shield) for index, row in enumerate(tensor.unbind()))
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_complex():
        return weighted(tensor.real, seed, shield) + weighted(tensor.imag, seed + 1, shield)
    if tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        tensor = tensor.float()
    # The weights are made out of sight of the program's own torch-function modes.
    with shield():
        generator = torch.Generator().manual_seed(seed)
        # Sixty-fourths up to 2 are exact in every dtype, so a float64 run gets the very same weights.
        steps = torch.randint(-64, 64, tensor.shape, generator=generator, device="cpu") * 2 + 1
        weights = (steps.float() / 64).to(device=tensor.device, dtype=tensor.dtype)
    return (tensor * weights).sum()
