"""Finds out whether a program ran although no call went through its site, as with `compiled.generate()`."""

from __future__ import annotations

import inspect
import sys
import threading
import traceback
from types import FrameType
from typing import Any

import torch

from ..sites.registry import SiteRegistry, TrackedProgram


class Bypasses:
    """A profiler that looks at every Python call. That is slow, so only a further run of eager has one."""

    def __init__(self, sites: SiteRegistry) -> None:
        self.found: dict[TrackedProgram, str] = {}
        self._sites = sites
        sys.setprofile(self._on_event)
        threading.setprofile(self._on_event)

    def stop(self) -> None:
        sys.setprofile(None)

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event != "call" or self._sites.is_inside:
            return
        for tracked in self._sites.programs:
            if tracked not in self.found and not tracked.calls and (name := _entry(tracked.source, frame)):
                self.found[tracked] = name


def _entry(program: Any, frame: FrameType) -> str:
    """Returns the method or function by which the script entered the program, if this is its frame."""
    if not isinstance(program, torch.nn.Module):
        function = inspect.unwrap(getattr(program, "__func__", program))
        return frame.f_code.co_name if getattr(function, "__code__", None) is frame.f_code else ""
    if frame.f_code.co_name != "forward" or not any(_owner(frame) is part for part in program.modules()):
        return ""
    methods = [one.f_code.co_name for one, _ in traceback.walk_stack(frame) if _owner(one) is program]
    return next((name for name in reversed(methods) if not name.startswith("_")), "forward")


def _owner(frame: FrameType) -> object:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
