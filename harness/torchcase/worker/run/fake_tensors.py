"""Finds the fake tensors that tracing has left in a program's globals, classes and caches."""

from __future__ import annotations

import contextvars
import gc
import sys
import types
from typing import Any

import torch

from .. import torch_compat
from .program import Program
from .reachable import find_reachable

_MAX_OBJECTS = 500_000
# What a name leads to through these has a name of its own.
_NOT_ENTERED = (types.ModuleType, type, types.FunctionType, types.FrameType, torch.fx.GraphModule)


def fake_tensors(program: Program) -> dict[int, str]:
    """By each one's id, the name of an outer value that holds it."""
    reachable = find_reachable(program.model, (), program.namespace)
    roots = {**reachable.values, **reachable.installed, **reachable.cached, "model": program.model}
    # The code may reach a global by a name that it computes.
    for prefix, scope in reachable.scopes.items():
        for name, value in list(scope.items()):
            if not name.startswith("__"):
                roots.setdefault(prefix + name, value)
                members = vars(value).items() if _is_class_of(value, scope) else ()
                roots.update((f"{prefix}{name}.{key}", one) for key, one in members if key[:2] != "__")
    found: dict[int, str] = {}
    seen = {id(scope) for scope in (*reachable.scopes.values(), sys.modules)}
    for name, root in roots.items():
        pending = [root]
        while pending and len(seen) < _MAX_OBJECTS:
            item = pending.pop()
            if id(item) not in seen:
                seen.add(id(item))
                if issubclass(type(item), torch.Tensor) and torch_compat.is_fake(item):
                    found[id(item)] = name
                elif type(item) is contextvars.ContextVar:
                    pending.append(item.get(None))
                elif _is_entered(type(item)):
                    pending += gc.get_referents(item)
    return found


def new_leaks(before: dict[int, str], program: Program) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for key, name in fake_tensors(program).items() if key not in before))


def _is_class_of(value: Any, scope: dict[str, Any]) -> bool:
    return issubclass(type(value), type) and vars(value).get("__module__") == scope.get("__name__")


def _is_entered(kind: type) -> bool:
    """The compiler's own objects, such as an exported program, rightly hold fake tensors."""
    if issubclass(kind, _NOT_ENTERED):
        return False
    home = str(kind.__module__)
    is_tools = home.partition(".")[0] in (
        "torch",
        "_pytest",
        "logging",
        "onnx_ir",
        __name__.partition(".")[0],
    )
    return not is_tools or home.startswith(("torch.nn.modules.", "torch.distributions"))
