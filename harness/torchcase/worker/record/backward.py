"""Differentiates one call, and leaves every `.grad` as the program left it."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable
from typing import Any

import torch

from .. import torch_compat
from .snapshot import find_tensors

_ORDINARY = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def gradients(
    output: Any, loss: Callable[[Any], Any] | None, sources: dict[str, torch.Tensor]
) -> dict[str, torch.Tensor | None] | None:
    """The gradient of each source that requires one, or None if there is nothing to differentiate."""
    total = _weighted_sum(output) if loss is None else _declared(loss(output))
    if total is None:
        return None
    wanted = {id(tensor): tensor for tensor in sources.values() if tensor.requires_grad}
    earlier = {key: tensor.grad for key, tensor in wanted.items() if tensor.is_leaf}
    found: dict[int, torch.Tensor | None] = {}
    hooks = [
        tensor.register_hook(functools.partial(_remember, found, key))
        for key, tensor in wanted.items()
        if key not in earlier
    ]
    try:
        for key in earlier:
            wanted[key].grad = None
        total.backward()
        found.update({key: wanted[key].grad for key in earlier})
    finally:
        for key, grad in earlier.items():
            wanted[key].grad = grad
        for hook in hooks:
            hook.remove()
    return {path: found.get(id(tensor)) for path, tensor in sources.items() if id(tensor) in wanted}


def graph_was_spent(error: BaseException) -> bool:
    """The program, or our backward pass of an earlier call, has already freed this graph."""
    return isinstance(error, RuntimeError) and "backward through the graph a second time" in str(error)


def _remember(found: dict[int, torch.Tensor | None], key: int, grad: torch.Tensor | None) -> None:
    found[key] = None if grad is None else grad.detach().clone()


def _declared(loss: Any) -> torch.Tensor | None:
    if loss is None or (isinstance(loss, torch.Tensor) and loss.numel() == 1 and not loss.is_complex()):
        return loss
    total = _weighted_sum(loss)
    if total is None:
        raise ValueError("loss(output) returned nothing that requires grad")
    return total


def _weighted_sum(output: Any) -> torch.Tensor | None:
    """Random weights, because under a plain sum many wrong gradients cancel, as in softmax."""
    total = None
    for path, tensor in find_tensors({"output": output}).items():
        if tensor.requires_grad:
            with torch.inference_mode(False), torch.enable_grad():
                term = _weighted(tensor, zlib.crc32(path.encode()))
                total = term if total is None else total + term.to(total.device)
    return total


def _weighted(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    if tensor.is_nested:
        return sum(_weighted(row, seed + index) for index, row in enumerate(tensor.unbind()))
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_complex():
        return _weighted(tensor.real, seed) + _weighted(tensor.imag, seed + 1)
    if tensor.dtype not in _ORDINARY:
        tensor = tensor.float()
    with torch_compat.without_overrides():
        generator = torch.Generator().manual_seed(seed)
        # Sixty-fourths up to 2 are exact in every dtype, so a float64 run gets the very same weights.
        steps = torch.randint(-64, 64, tensor.shape, generator=generator, device="cpu") * 2 + 1
        weights = (steps.float() / 64).to(device=tensor.device, dtype=tensor.dtype)
    return (tensor * weights).sum()
