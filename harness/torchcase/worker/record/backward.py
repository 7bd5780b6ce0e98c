"""Differentiates one call, and leaves every `.grad` as the program left it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .. import torch_compat
from .default_loss import weighted_sum
from .snapshot import find_tensors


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
    return weighted_sum(find_tensors({"output": output}), torch_compat.without_overrides)
