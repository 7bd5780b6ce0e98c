"""Notices when eager sorts equal keys without being asked for a stable order."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_ORDERING = ("kthvalue", "median", "mode", "nanmedian", "sort", "topk")


class TieFinder(TorchDispatchMode):  # type: ignore[misc]
    """Looks at the keys of each operator that returns the indices of an order."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.has_ties = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (result := decomposed(self, func, args, kwargs)) is not NotImplemented:
            return result
        result = func(*args, **(kwargs or {}))
        if hasattr(func, "_schema"):
            self.has_ties |= has_ties(func, named_arguments(func, args, kwargs), result)
        return result


def decomposed(mode: TorchDispatchMode, operator: Any, args: Any, kwargs: Any) -> Any:
    """Runs a composite operator by its parts. In inference mode, one such as `argsort` arrives whole."""
    if not (torch.is_inference_mode_enabled() and hasattr(operator, "decompose")):
        return NotImplemented
    with mode:
        return operator.decompose(*args, **(kwargs or {}))


def named_arguments(operator: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {one.name: value for one, value in zip(operator._schema.arguments, args)} | (kwargs or {})


def has_ties(operator: Any, given: dict[str, Any], result: Any) -> bool:
    if operator.__name__.partition(".")[0] not in _ORDERING or not isinstance(result, tuple):
        return False
    if not given["self"].dim() or given.get("stable"):
        return False
    keys = torch.sort(given["self"].movedim(given.get("dim", -1), 0), dim=0).values
    return bool(((keys[1:] == keys[:-1]) | (keys[1:].isnan() & keys[:-1].isnan())).any())
