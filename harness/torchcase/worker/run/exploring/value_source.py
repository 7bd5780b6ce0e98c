"""Writes a value as Python source that makes it again, for the cases that `shrink` and `find` build."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from ... import torch_compat
from ...protocol.exploring import NAMED, ArgumentSources
from ...protocol.samples import OPERAND, Sample, SampleOperand
from ...record.arguments import Arguments
from .tensor_source import Layouts, NoSource, as_operand, dense_source, numbers_source

_MAX_ITEMS = 64
_SPELLED_BY_REPR = (
    *(bool, str, bytes, type(None), slice, range, type(...)),
    *(torch.dtype, torch.Size, torch.layout, torch.memory_format),
)
_HOMES = {"torch": torch, "torch.nn": torch.nn, "torch.nn.functional": torch.nn.functional}


class SourceWriter:
    """Writes values as expressions. An object is written as the call that constructed it."""

    def __init__(self) -> None:
        # By id: each object, which keeps the id its own, and what its class was called with.
        self.constructed: dict[int, tuple[Any, Arguments]] = {}
        self._tensor: Callable[[torch.Tensor], str] = dense_source
        self._number: Callable[[Any], str] = numbers_source
        self._serial = itertools.count(1)

    def source(self, value: Any) -> str:
        """Returns the value's source, or an empty string if it has none."""
        try:
            with torch_compat.without_overrides():
                return self._of(value)
        except (NoSource, RecursionError, RuntimeError):
            return ""

    def exact_arguments(self, given: Arguments) -> ArgumentSources:
        """Writes a call's arguments with each tensor's strides and offset, and the storage they share."""
        found: list[torch.Tensor] = []

        def find(tensor: torch.Tensor) -> str:
            found.append(tensor)
            return ""

        try:
            # A first pass only finds the tensors.
            self._tensor = find
            self._arguments(given)
            with torch_compat.without_overrides():
                layouts = Layouts(found, self._serial)
            self._tensor = layouts.source
            return dataclasses.replace(self._arguments(given), variables=layouts.variables)
        finally:
            self._tensor = dense_source

    def sample(self, given: Arguments) -> Sample | None:
        """Writes a call's arguments with their tensors and numbers taken out, if each has source."""
        operands: list[SampleOperand] = []
        places: dict[int, int] = {}

        def take(value: Any) -> str:
            place = places.get(id(value), len(operands))
            if place == len(operands):
                operands.append(as_operand(value))
            if isinstance(value, torch.Tensor):
                places[id(value)] = place
            return OPERAND.format(place)

        try:
            self._tensor = self._number = take
            sources = self._arguments(given)
        finally:
            self._tensor, self._number = dense_source, numbers_source
        is_whole = all((*sources.args, *sources.keywords.values()))
        return Sample(sources.args, sources.keywords, operands) if is_whole else None

    def _arguments(self, given: Arguments) -> ArgumentSources:
        args = list(map(self.source, given.args))
        return ArgumentSources(args, {name: self.source(value) for name, value in given.kwargs.items()})

    def _of(self, value: Any) -> str:
        kind = type(value)
        if kind in _SPELLED_BY_REPR:
            return repr(value)
        if kind in (int, float, complex):
            return self._number(value)
        if kind is torch.device:
            return f"torch.device({str(value)!r})"
        if kind in (torch.Tensor, torch.nn.Parameter):
            return self._tensor(value)
        if kind in (list, tuple, dict) and len(value) <= _MAX_ITEMS:
            return self._container(value)
        if isinstance(value, enum.Enum):
            return f"{_name(kind)}.{value.name}"
        if kind is functools.partial:
            return self._call(kind, Arguments((value.func, *value.args), value.keywords))
        if isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType)):
            return _name(value)
        return self._object(torch_compat.unwrapped(value))

    def _container(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._of(key)}: {self._of(item)}" for key, item in value.items()) + "}"
        items = "".join(f"{self._of(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"

    def _object(self, value: Any) -> str:
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._call(type(value), Arguments(tuple(value)))
        if isinstance(value, torch.nn.Sequential) and type(value).__init__ is torch.nn.Sequential.__init__:
            # It may have been appended to.
            return self._call(type(value), Arguments(tuple(value))) + _settings(value)
        if id(value) in self.constructed:
            return self._call(type(value), self.constructed[id(value)][1]) + _settings(value)
        if dataclasses.is_dataclass(value):
            fields = {one.name: getattr(value, one.name) for one in dataclasses.fields(value) if one.init}
            return self._call(type(value), Arguments((), fields))
        raise NoSource

    def _call(self, kind: type, arguments: Arguments) -> str:
        defaults = {name: one.default for name, one in inspect.signature(kind).parameters.items()}
        given = {key: one for key, one in arguments.kwargs.items() if one is not defaults.get(key, NoSource)}
        keywords = (f"{key}={self._of(one)}" for key, one in given.items())
        return f"{_name(kind)}({', '.join((*map(self._of, arguments.args), *keywords))})"


def _settings(value: Any) -> str:
    if not isinstance(value, torch.nn.Module):
        return ""
    dtypes = {one.dtype for one in value.parameters() if one.is_floating_point()}
    moved = f".to({min(dtypes)})" if len(dtypes) == 1 and torch.float32 not in dtypes else ""
    return moved + ("" if value.training else ".eval()")


def _name(value: Any) -> str:
    homes = (name for name, home in _HOMES.items() if vars(home).get(value.__name__) is value)
    if home := next(homes, None):
        return f"{home}.{value.__name__}"
    if "<" in value.__qualname__ or not value.__module__:
        raise NoSource
    return named(value.__module__, value.__qualname__)


def named(module: str, path: str) -> str:
    """Writes what a module defines. If a function hides the module in its package, it goes by the package."""
    package, _, last = module.rpartition(".")
    exported = getattr(sys.modules.get(package), "__dict__", {})
    is_hidden = last in exported and exported[last] is not sys.modules.get(module)
    if is_hidden and path.partition(".")[0] in exported:
        return named(package, path)
    return f"{NAMED}({module!r}, {path!r})"
