"""Writes tensors as Python source: each alone and dense, or together with the layouts that they had."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

from ...protocol.samples import MAX_ELEMENTS, SampleOperand

# A larger tensor is written as random numbers of the same spread.
_MAX_EXACT_ELEMENTS = 20_000
_NOT_FINITE = re.compile(r"\b(inf|nan)\b")


class NoSource(Exception):
    """The value cannot be written as source."""


def dense_source(tensor: torch.Tensor) -> str:
    """Writes a tensor in a storage of its own. A transposed or channels-last one keeps its order."""
    if not _has_storage(tensor):
        raise NoSource
    order = _memory_order(tensor)
    is_permuted = not tensor.is_contiguous() and tensor.permute(order).is_contiguous()
    source = _elements(tensor.detach().permute(order) if is_permuted else tensor.detach())
    if is_permuted:
        source += f".permute{tuple(order.index(dim) for dim in range(tensor.dim()))}"
    # Only a tensor that is no leaf may be changed in place.
    return _with_autograd(source, tensor) + ("" if tensor.is_leaf else ".clone()")


class Layouts:
    """Writes the tensors of one call as views of their storages, where `dense_source` would lose something.

    Tensors of different dtypes get a storage each, even if they shared one.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], serial: Iterator[int]) -> None:
        self.variables: dict[str, str] = {}
        self._tensors = tensors
        self._serial = serial
        self._names: dict[object, str] = {}
        self._views: defaultdict[object, dict[int, torch.Tensor]] = defaultdict(dict)
        for tensor in tensors:
            # One with no storage to ask about, as under `vmap`, fails again when it is written.
            with contextlib.suppress(RuntimeError):
                self._views[_storage_key(tensor)][id(tensor)] = tensor

    def source(self, tensor: torch.Tensor) -> str:
        if sum(one is tensor for one in self._tensors) < 2:
            return self._view(tensor)
        if id(tensor) not in self._names:
            self._define(id(tensor), "tensor", self._view(tensor))
        return self._names[id(tensor)]

    def _view(self, tensor: torch.Tensor) -> str:
        if not (_has_storage(tensor) and tensor.numel()):
            return dense_source(tensor)
        key = _storage_key(tensor)
        views = [one for one in self._views[key].values() if one.numel()]
        if (
            len(views) == 1
            and not tensor.storage_offset()
            and tensor.permute(_memory_order(tensor)).is_contiguous()
        ):
            return dense_source(tensor)
        # A view is no leaf only if its base requires grad.
        has_history = not all(one.is_leaf for one in views)
        if key not in self._names:
            whole = tensor.detach().as_strided((max(map(_end_of, views)),), (1,), 0)
            self._define(
                key, "storage", _elements(whole) + (".requires_grad_().clone()" if has_history else "")
            )
        layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        view = f"{self._names[key]}.as_strided{layout}"
        if not tensor.is_leaf:
            return view
        return _with_autograd(f"{view}.detach()" if has_history else view, tensor)

    def _define(self, key: object, noun: str, source: str) -> None:
        self._names[key] = f"{noun}_{next(self._serial)}"
        self.variables[self._names[key]] = source


def as_operand(value: torch.Tensor | complex) -> SampleOperand:
    if not isinstance(value, torch.Tensor):
        return SampleOperand(type(value).__name__, None, (repr(value),))
    if not _has_storage(value):
        raise NoSource
    elements = value.detach().resolve_conj().flatten()[:MAX_ELEMENTS].tolist()
    is_rounded = value.is_floating_point() or value.is_complex()
    texts = tuple(f"{one:.6g}" if is_rounded else str(int(one)) for one in elements)
    return SampleOperand(
        str(value.dtype).removeprefix("torch."), tuple(value.shape), texts, value.requires_grad
    )


def numbers_source(value: object) -> str:
    return _NOT_FINITE.sub(r"torch.\1", repr(value))


def _has_storage(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)


def _storage_key(tensor: torch.Tensor) -> object:
    return tensor.device, tensor.untyped_storage().data_ptr(), tensor.dtype


def _memory_order(tensor: torch.Tensor) -> list[int]:
    return sorted(range(tensor.dim()), key=lambda dim: -tensor.stride(dim))


def _end_of(view: torch.Tensor) -> int:
    """Returns the position in its storage just past its last element."""
    last = sum((size - 1) * stride for size, stride in zip(view.shape, view.stride()))
    return int(view.storage_offset() + last + 1)


def _with_autograd(source: str, tensor: torch.Tensor) -> str:
    if isinstance(tensor, torch.nn.Parameter):
        return f"torch.nn.Parameter({source}{'' if tensor.requires_grad else ', requires_grad=False'})"
    return f"{source}.requires_grad_()" if tensor.requires_grad else source


def _elements(tensor: torch.Tensor) -> str:
    shape, is_real = tuple(tensor.shape), tensor.is_floating_point()
    dtype = "" if tensor.dtype in (torch.float32, torch.int64, torch.bool) else f", dtype={tensor.dtype}"
    if tensor.is_complex():
        return f"torch.view_as_complex({_elements(torch.view_as_real(tensor.resolve_conj()))})"
    if not tensor.numel():
        return f"torch.zeros({shape}, dtype={tensor.dtype})"
    if tensor.numel() <= _MAX_EXACT_ELEMENTS:
        return f"torch.tensor({numbers_source(tensor.tolist())}{dtype})"
    if is_real:
        finite = tensor.float().nan_to_num(0, 0, 0)
        return f"(torch.randn({shape}{dtype}) * {finite.std():.2g} + {finite.mean():.2g})"
    return f"torch.randint({int(tensor.min())}, {int(tensor.max()) + 1}, {shape}, dtype={tensor.dtype})"
