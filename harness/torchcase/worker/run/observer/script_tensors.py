"""Finds the tensors in a script's variables: its globals, and the locals of the functions that called a site.

They are compared with eager's after each backward pass, and at the script's end.
"""

from __future__ import annotations

import itertools
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

import torch

from ... import torch_compat
from ...record.modules import module_entries

_MAX_DEPTH = 5
# Of one container, and in all.
_MAX_ITEMS = 1000
_MAX_VISITS = 100_000


class ScriptTensors:
    def __init__(self, namespace: dict[str, Any], with_globals: bool) -> None:
        self._namespace = namespace
        self._with_globals = with_globals
        # A frame keeps its variables after its function has returned.
        self._frames: dict[str, types.FrameType] = {}

    def keep_callers(self) -> None:
        # A script that watches when its tensors are freed must not find them kept.
        if not self._namespace.keys() & {"weakref", "ref", "gc"}:
            self._frames.update(self._callers())

    def tensors(self) -> dict[str, torch.Tensor]:
        values = dict(self._namespace) if self._with_globals else {}
        for function, frame in {**self._frames, **self._callers()}.items():
            values.update((f"{function}:{name}", value) for name, value in frame.f_locals.items())
        named = {
            name: value for name, value in values.items() if not name.startswith("__") and "@" not in name
        }
        parts = (part for name, value in named.items() for part in self._parts(name, value, _MAX_DEPTH))
        found = itertools.islice(parts, _MAX_VISITS)
        return {path: value for path, value in found if issubclass(type(value), torch.Tensor)}

    def _callers(self) -> dict[str, types.FrameType]:
        return {
            frame.f_code.co_name: frame
            for frame, _ in traceback.walk_stack(sys._getframe())
            if frame.f_globals is self._namespace and frame.f_code.co_name.isidentifier()
        }

    def _parts(self, path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        yield path, value
        for step, part in itertools.islice(self._members(value), _MAX_ITEMS) if depth else ():
            yield from self._parts(path + step, part, depth - 1)

    def _members(self, value: Any) -> Iterator[tuple[str, Any]]:
        value = torch_compat.unwrapped(value)
        kind = type(value)
        if issubclass(kind, torch.nn.Module):
            yield from ((f".{name}", item) for name, item in module_entries(value).items())
        elif issubclass(kind, torch.optim.Optimizer):
            groups = vars(value).get("param_groups", [])
            yield ".param_groups", groups
            # Numbered as in its state_dict.
            weights = (weight for group in groups for weight in group["params"])
            yield from (
                (f".state[{n}]", value.state[one]) for n, one in enumerate(weights) if one in value.state
            )
        elif issubclass(kind, dict):
            yield from ((f"[{key!r}]", item) for key, item in dict.items(value) if type(key) in (str, int))
        elif issubclass(kind, (list, tuple)):
            yield from ((f"[{index}]", item) for index, item in enumerate(value))
        elif kind is types.SimpleNamespace or kind.__module__ == self._namespace.get("__name__"):
            yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
