"""Writes a value as Python source that makes it again."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import re
import types
from typing import Any

import torch

from ... import torch_compat
from ...protocol.exploring import NAMED
from ...record.arguments import Arguments

# A larger tensor is written as random numbers of the same spread.
_MAX_EXACT_ELEMENTS = 20_000
_MAX_ITEMS = 64
_NOT_FINITE = re.compile(r"\b(inf|nan)\b")
_HOMES = {"torch": torch, "torch.nn": torch.nn, "torch.nn.functional": torch.nn.functional}


class NoSource(Exception):
    pass


class SourceWriter:
    def __init__(self) -> None:
        # By id: each object, which keeps the id its own, and what its class was called with.
        self.constructed: dict[int, tuple[Any, Arguments]] = {}

    def source(self, value: Any) -> str:
        """Empty if it has none."""
        try:
            with torch_compat.without_overrides():
                return self._of(value)
        except (NoSource, RecursionError, RuntimeError):
            return ""

    def _of(self, value: Any) -> str:
        kind = type(value)
        if kind in (bool, int, str, bytes, type(None), slice, range, type(...), torch.dtype, torch.Size):
            return repr(value)
        if kind in (float, complex):
            return _numbers(value)
        if kind is torch.device:
            return f"torch.device({str(value)!r})"
        if kind in (torch.Tensor, torch.nn.Parameter):
            return _tensor(value)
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


def _numbers(value: object) -> str:
    return _NOT_FINITE.sub(r"torch.\1", repr(value))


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
    return f"{NAMED}({value.__module__!r}, {value.__qualname__!r})"


def _tensor(tensor: torch.Tensor) -> str:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized or tensor.is_meta:
        raise NoSource
    # A transposed or channels-last tensor keeps its layout.
    order = sorted(range(tensor.dim()), key=lambda dim: -tensor.stride(dim))
    is_permuted = not tensor.is_contiguous() and tensor.permute(order).is_contiguous()
    source = _elements(tensor.detach().permute(order) if is_permuted else tensor.detach())
    if is_permuted:
        source += f".permute{tuple(order.index(dim) for dim in range(tensor.dim()))}"
    if isinstance(tensor, torch.nn.Parameter):
        return f"torch.nn.Parameter({source}{'' if tensor.requires_grad else ', requires_grad=False'})"
    # Only a tensor that is no leaf may be changed in place.
    return (
        source
        + (".requires_grad_()" if tensor.requires_grad else "")
        + ("" if tensor.is_leaf else ".clone()")
    )


def _elements(tensor: torch.Tensor) -> str:
    shape, is_real = tuple(tensor.shape), tensor.is_floating_point()
    dtype = "" if tensor.dtype in (torch.float32, torch.int64, torch.bool) else f", dtype={tensor.dtype}"
    if tensor.is_complex():
        return f"torch.view_as_complex({_elements(torch.view_as_real(tensor.resolve_conj()))})"
    if not tensor.numel():
        return f"torch.zeros({shape}, dtype={tensor.dtype})"
    if tensor.numel() <= _MAX_EXACT_ELEMENTS:
        return f"torch.tensor({_numbers(tensor.tolist())}{dtype})"
    if is_real:
        finite = tensor.float().nan_to_num(0, 0, 0)
        return f"(torch.randn({shape}{dtype}) * {finite.std():.2g} + {finite.mean():.2g})"
    return f"torch.randint({int(tensor.min())}, {int(tensor.max()) + 1}, {shape}, dtype={tensor.dtype})"
