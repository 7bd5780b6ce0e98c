"""Tracks the copies of a compiled module. Each is compiled too, and is another program at the same site."""

from __future__ import annotations

import copy
import functools
import weakref
from typing import Any

from ... import torch_compat
from . import wrappers
from .registry import SiteRegistry, TrackedProgram

# By the id of each module that a site has handed back.
_TRACKED: dict[int, tuple[SiteRegistry, TrackedProgram]] = {}


def track_copies(sites: SiteRegistry, tracked: TrackedProgram, result: Any) -> None:
    kind = type(result)
    kind.__copy__, kind.__deepcopy__ = _shallow, _deep
    _TRACKED[id(result)] = sites, tracked
    weakref.finalize(result, _TRACKED.pop, id(result), None)


def _shallow(module: Any) -> Any:
    return _copied(module, None)


def _deep(module: Any, memo: dict[int, Any]) -> Any:
    return _copied(module, memo)


def _copied(module: Any, memo: dict[int, Any] | None) -> Any:
    is_eager_wrapper = issubclass(type(module), torch_compat.ModuleWrapper)
    if is_eager_wrapper:
        # A shallow copy of the wrapper holds the same module.
        duplicate = module._orig_mod if memo is None else copy.deepcopy(module._orig_mod, memo)
    else:
        duplicate = copy._reconstruct(module, memo, *module.__reduce_ex__(4))  # type: ignore[attr-defined]
    if id(module) not in _TRACKED:
        return duplicate
    sites, tracked = _TRACKED[id(module)]
    tracked_copy = sites.track(tracked.site, duplicate, uncompiled=torch_compat.unwrapped(duplicate))
    if tracked.compile_lazily and tracked.compile_copy:
        tracked_copy.compile_copy, tracked_copy.compile_lazily = (
            tracked.compile_copy,
            functools.cache(functools.partial(tracked.compile_copy, duplicate)),
        )
    wrap = wrappers.wrap_eager if is_eager_wrapper else wrappers.wrap_compiled
    result = wrap(sites, tracked_copy, duplicate)
    track_copies(sites, tracked_copy, result)
    return result
