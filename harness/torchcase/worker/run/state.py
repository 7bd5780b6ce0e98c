"""Collects what a program keeps between calls: its module's contents, and its outer values.

Outer values are the globals, closure variables and class attributes that its code reaches.
"""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..protocol.values import Node
from ..record.modules import module_entries
from ..record.snapshot import Snapshot
from .program import Program
from .reachable import find_reachable

MODEL = "model"
# Of one outer container. They are recorded after every call.
MAX_PLAIN_VALUES = 1000


def outer_values(program: Program, others: Iterable[Any] = ()) -> dict[str, Any]:
    """Returns what the model's code reaches, and that of the `others`, such as the loss."""
    if program.outer is not None:
        return program.outer
    return find_reachable(program.model, others, program.namespace, every_method=program.is_declared).values


def program_state(program: Program, outer: dict[str, Any]) -> dict[str, Any]:
    """Returns the model's entries, and those of the outer modules and tensors, by path."""
    state = {}
    for name, value in {MODEL: program.model, **outer}.items():
        if isinstance(value, torch.nn.Module):
            state.update(prefixed(name, module_entries(value)))
        elif isinstance(value, torch.Tensor) or (name == MODEL and not inspect.isroutine(value)):
            state[name] = value
    return state


def whole_state(program: Program, others: Iterable[Any] = ()) -> dict[str, Any]:
    outer = outer_values(program, others)
    tensors, plain = contents(outer)
    return {**program_state(program, outer), **tensors, **plain}


def contents(outer: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the tensors, and the plain values, inside the outer containers and objects."""
    tensors: dict[str, Any] = {}
    plain: dict[str, Any] = {}
    for name, value in outer.items():
        if not isinstance(value, (torch.nn.Module, torch.Tensor, logging.Logger)):
            snapshot = Snapshot(None)
            snapshot.of_all({name: value})
            tensors.update(snapshot.tensors)
            too_many = Node(
                "", "opaque", f"it holds more than {MAX_PLAIN_VALUES:,} values that are not tensors"
            )
            plain.update(snapshot.plain if len(snapshot.plain) <= MAX_PLAIN_VALUES else {name: too_many})
    return tensors, plain


def installed_digests(program: Program) -> dict[str, object]:
    """Returns enough of each installed package's values to tell later that the program wrote to them."""

    def digest(value: Any, depth: int) -> object:
        if type(value) in (str, int, float, bool):
            return value
        held = value if isinstance(value, (dict, list, set)) else getattr(value, "__dict__", None)
        if not depth or held is None or isinstance(value, logging.Logger):
            return id(value)
        return [digest(item, depth - 1) for item in (dict.values(held) if isinstance(held, dict) else held)]

    return {
        name: digest(value, 2)
        for name, value in find_reachable(program.model, (), program.namespace).installed.items()
    }


def as_module(program: Program, forward: Callable[..., Any] | None = None) -> torch.nn.Module:
    """Returns the model if it is a module. For a function, wraps the modules that it uses."""
    if isinstance(program.model, torch.nn.Module):
        return program.model
    return wrap_in_module(forward, outer_values(program))


def wrap_in_module(forward: Callable[..., Any] | None, reachable: dict[str, Any]) -> torch.nn.Module:
    """Makes a module of a function, since export takes nothing else.

    The modules among `reachable` become its children. Otherwise their weights would be traced as constants,
    and have no gradients.
    """
    wrapper = type(MODEL, (torch.nn.Module,), {"forward": forward} if forward else {})()
    for name, value in reachable.items():
        if isinstance(value, torch.nn.Module) and not hasattr(wrapper, attribute_for(name)):
            wrapper.add_module(attribute_for(name), value)
    return wrapper


def attribute_for(name: str) -> str:
    """Returns the name under which a function's wrapper holds an outer module."""
    return re.sub(r"\W", "_", name)


def prefixed(owner: str, entries: dict[str, Any]) -> dict[str, Any]:
    return {f"{owner}.{name}": value for name, value in entries.items()}
