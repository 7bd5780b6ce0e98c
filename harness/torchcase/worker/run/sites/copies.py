"""A copy of a compiled module is compiled too. It becomes another program at the same site."""

from __future__ import annotations

import copy
import functools
import weakref
from typing import Any

from ... import torch_compat
from . import stand_ins
from .hub import Door, Hub

# By the id of each module that a site has handed back.
_DOORS: dict[int, tuple[Hub, Door]] = {}


def follow(hub: Hub, door: Door, result: Any) -> None:
    kind = type(result)
    kind.__copy__, kind.__deepcopy__ = _shallow, _deep
    _DOORS[id(result)] = hub, door
    weakref.finalize(result, _DOORS.pop, id(result), None)


def _shallow(module: Any) -> Any:
    return _copied(module, None)


def _deep(module: Any, memo: dict[int, Any]) -> Any:
    return _copied(module, memo)


def _copied(module: Any, memo: dict[int, Any] | None) -> Any:
    is_stand_in = issubclass(type(module), torch_compat.ModuleWrapper)
    if is_stand_in:
        # A shallow copy of the wrapper holds the same module.
        duplicate = module._orig_mod if memo is None else copy.deepcopy(module._orig_mod, memo)
    else:
        duplicate = copy._reconstruct(module, memo, *module.__reduce_ex__(4))  # type: ignore[attr-defined]
    if id(module) not in _DOORS:
        return duplicate
    hub, door = _DOORS[id(module)]
    twin = hub.door(door.site, duplicate, plain=torch_compat.unwrapped(duplicate))
    if door.compile_late and door.build:
        twin.build, twin.compile_late = door.build, functools.cache(functools.partial(door.build, duplicate))
    result = (stand_ins.uncompiled if is_stand_in else stand_ins.observed)(hub, twin, duplicate)
    follow(hub, twin, result)
    return result
