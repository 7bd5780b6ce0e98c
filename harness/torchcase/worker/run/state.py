"""Finds what a program keeps between calls: its module's contents, and the outer names that it uses."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch

from .. import torch_compat
from ..record.modules import module_entries
from .program import Program

MODEL = "model"


def program_state(program: Program) -> dict[str, Any]:
    """The model's entries, and those of the modules and tensors that its code names, by path."""
    state = {}
    for name, value in {MODEL: program.model, **outer_values(program)}.items():
        if isinstance(value, torch.nn.Module):
            state.update(prefixed(name, module_entries(value)))
        elif isinstance(value, torch.Tensor) or (name == MODEL and not inspect.isroutine(value)):
            state[name] = value
    return state


def holder(program: Program, empty: torch.nn.Module | None = None) -> torch.nn.Module:
    """The model if it is a module. For a function, `empty` with the modules that the function names."""
    if isinstance(program.model, torch.nn.Module):
        return program.model
    module = torch.nn.Module() if empty is None else empty
    for name, value in outer_values(program).items():
        if isinstance(value, torch.nn.Module) and not hasattr(module, name):
            module.add_module(name, value)
    return module


def prefixed(owner: str, entries: dict[str, Any]) -> dict[str, Any]:
    return {f"{owner}.{name}": value for name, value in entries.items()}


def outer_values(program: Program) -> dict[str, Any]:
    """The globals, closure variables and defaults that the model's code can reach within the case file."""
    found: dict[str, Any] = {}
    pending, seen = [program.model], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        names = _named_by(item, program.namespace)
        pending += [*names.values(), *_code_of(item, program.namespace)]
        for name, value in names.items():
            is_code = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
            if not is_code and value is not program.model and name != MODEL:
                found.setdefault(name, value)
    return dict(sorted(found.items()))


def _named_by(item: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    if isinstance(item, types.MethodType):
        return {"self": item.__self__}
    if isinstance(item, functools.partial):
        return {**{f"bound{index}": value for index, value in enumerate(item.args)}, **item.keywords}
    if not isinstance(item, types.FunctionType) or item.__globals__ is not namespace:
        return {}
    code = item.__code__
    names = {name: namespace[name] for name in _global_names(code) if name in namespace}
    for name, cell in zip(code.co_freevars, item.__closure__ or ()):
        with contextlib.suppress(ValueError):  # An empty cell.
            names[name] = cell.cell_contents
    defaults = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(item.__defaults__ or ()))
    return {**dict(defaults), **names}


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from _loaded_globals(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


@functools.cache
def _loaded_globals(code: types.CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]


def _code_of(item: Any, namespace: dict[str, Any]) -> list[Any]:
    """Further things that may run when `item` is used."""
    if isinstance(item, (types.MethodType, staticmethod, classmethod)):
        return [item.__func__]
    if isinstance(item, functools.partial):
        return [item.func]
    if isinstance(item, types.FunctionType):
        return [item.__wrapped__] if hasattr(item, "__wrapped__") else []
    if isinstance(item, type):
        own = [base for base in item.__mro__ if base.__module__ == namespace["__name__"]]
        return [member for base in own for name, member in vars(base).items() if name != "__init__"]
    if isinstance(item, torch.nn.Module):
        return [type(item), *torch_compat.own_children(item).values()]
    return [type(item)]
