"""Undoes what a call did to a program's arguments and state."""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from .. import torch_compat
from ..record import failure, generators
from ..record.arguments import Arguments

_MAX_OBJECTS = 100_000
Undo = Callable[[], object]


@contextlib.contextmanager
def rolled_back(roots: Iterable[Any]) -> Iterator[None]:
    undo = _saved(roots)
    try:
        yield
    finally:
        undo()


def eager_retry(roots: Iterable[Any], device: str) -> Callable[[Any, Arguments], Any]:
    """Returns a function that undoes the next call, and then makes it again with the program uncompiled."""
    undo, draws = _saved(roots), generators.save(device)

    def recover(program: Any, arguments: Arguments) -> Any:
        undo()
        generators.restore(draws, device)
        with torch_compat.uncompiled():
            return program(*arguments.args, **arguments.kwargs)

    return recover


def _saved(roots: Iterable[Any]) -> Undo:
    """Returns a function that restores these tensors, containers and objects, and all that they hold.

    Of a function, it restores the closure and what the globals are bound to.
    """
    undos: list[Undo] = []
    pending = list(roots)
    seen: dict[int, Any] = {}
    with torch_compat.without_overrides():
        while pending and len(seen) < _MAX_OBJECTS:
            item = torch_compat.unwrapped(pending.pop())
            if id(item) not in seen:
                seen[id(item)] = item
                pending += _save(item, undos)

    def undo_all() -> None:
        with torch_compat.without_overrides():
            for undo in undos:
                undo()

    return undo_all


def _save(item: Any, undos: list[Undo]) -> Iterable[Any]:
    """Adds to `undos` what restores this item, and returns what the item holds."""
    kind = type(item)
    if issubclass(kind, torch.Tensor):
        if torch_compat.is_plain(item):
            with contextlib.suppress(RuntimeError, ValueError):  # It holds no values yet.
                undos.append(
                    functools.partial(_restore, item, item.data, item.data.clone(), item.requires_grad)
                )
    elif issubclass(kind, torch.Generator):
        undos.append(functools.partial(item.set_state, item.get_state()))
    elif kind in (dict, collections.OrderedDict, collections.defaultdict, set):
        undos.append(functools.partial(_refill, item, item.copy(), item.update))
        return list(item if kind is set else item.values())
    elif kind in (list, collections.deque):
        undos.append(functools.partial(_refill, item, list(item), item.extend))
        return list(item)
    elif issubclass(kind, tuple):
        return list(item)
    elif kind is types.MethodType:
        return item.__self__, item.__func__
    elif kind is types.FunctionType and failure.is_users(item.__code__.co_filename):
        undos.append(functools.partial(item.__globals__.update, dict(item.__globals__)))
        return item.__closure__ or ()
    elif kind is types.CellType:
        with contextlib.suppress(ValueError):  # An empty cell.
            undos.append(functools.partial(setattr, item, "cell_contents", item.cell_contents))
    elif not issubclass(kind, (type, types.ModuleType)) and _is_the_programs(kind):
        return [getattr(item, "__dict__", None)]
    return ()


def _is_the_programs(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return issubclass(kind, (torch.nn.Module, types.SimpleNamespace)) or bool(file and failure.is_users(file))


def _refill(container: Any, saved: Any, fill: Callable[[Any], object]) -> None:
    container.clear()
    fill(saved)


def _restore(tensor: torch.Tensor, view: torch.Tensor, values: torch.Tensor, requires_grad: bool) -> None:
    """Restores a tensor through `.data`, so that autograd does not count it as a write."""
    if tensor.requires_grad and not requires_grad and torch_compat.base_of(tensor) is None:
        tensor.detach_()
    if (tensor.shape, tensor.stride()) != (view.shape, view.stride()):
        tensor.data = view
    # An expanded tensor cannot be written to, and so has not been.
    is_writable = all(step or size < 2 for step, size in zip(view.stride(), view.shape))
    if is_writable and not torch.equal(view, values):
        with torch.inference_mode(view.is_inference()):
            view.copy_(values)
