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
        result = func(*args, **(kwargs or {}))
        if func.__name__.partition(".")[0] in _ORDERING and isinstance(result, tuple):
            given = {one.name: value for one, value in zip(func._schema.arguments, args)} | (kwargs or {})
            if args[0].dim() and not given.get("stable"):
                keys = torch.sort(args[0].movedim(given.get("dim", -1), 0), dim=0).values
                is_tied = (keys[1:] == keys[:-1]) | (keys[1:].isnan() & keys[:-1].isnan())
                self.has_ties |= bool(is_tied.any())
        return result
