"""Prepares a module and an example for export, and finds out which names export gave to the constants."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection
from typing import Any

import torch

from .. import torch_compat
from ..protocol.tracing import Constant
from ..record.arguments import Arguments
from ..record.modules import module_tensors
from ..record.snapshot import find_tensors
from . import state
from .program import Program


def exported_constants(
    module: torch.nn.Module, attributes: dict[str, torch.Tensor], exported: Any
) -> tuple[Constant, ...]:
    """Pairs the plain tensor attributes with an ExportedProgram's constants.

    `attributes` are the module's tensors as they were before it was traced.
    """
    registered = dict(torch_compat.registered_tensors(module))
    # An attribute that is only another view of a parameter, as spectral_norm keeps one, is no constant.
    taken = {_memory_key(tensor) for tensor in registered.values()}
    plain = {
        name: one
        for name, one in attributes.items()
        if name not in registered and _memory_key(one) not in taken
    }
    return _paired(plain, torch_compat.constants_of(exported))


def mapped_constants(
    module: torch.nn.Module, attributes: dict[str, torch.Tensor], graph: Any, name_map: Collection[str]
) -> tuple[Constant, ...]:
    """Pairs the weights with the names in `torch._dynamo.export`'s map.

    Plain attributes are never in the map, nor is a parameter that the graph does not use.
    """
    names = {name for name, _ in torch_compat.registered_tensors(module)}
    registered = {name: tensor for name, tensor in attributes.items() if name in names}
    return tuple(
        Constant(used.names, tuple(name for name in used.names if name in name_map), mapped=True)
        for used in _paired(registered, module_tensors(graph))
    )


def detached_tensors(program: Program, module: torch.nn.Module, example: Arguments) -> tuple[str, ...]:
    """Names the tensors that require grad, and are neither in the module nor passed to it."""
    outer = find_tensors(state.outer_values(program))
    reached = {id(tensor) for _, tensor in torch_compat.registered_tensors(module)}
    reached |= {id(tensor) for tensor in find_tensors(example.by_path()).values()}
    return tuple(name for name, tensor in outer.items() if tensor.requires_grad and id(tensor) not in reached)


def _paired(source: dict[str, torch.Tensor], held: dict[str, torch.Tensor]) -> tuple[Constant, ...]:
    groups: dict[object, tuple[list[str], list[str]]] = {}
    for name, tensor in source.items():
        groups.setdefault(_memory_key(tensor), ([], []))[0].append(name)
    for name, tensor in held.items():
        if _memory_key(tensor) in groups:
            groups[_memory_key(tensor)][1].append(name)
    return tuple(Constant(tuple(names), tuple(given)) for names, given in groups.values() if given)


def _memory_key(tensor: torch.Tensor) -> object:
    """Identifies a tensor by its memory, which export keeps even where it makes a new Python object."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and torch_compat.is_dense(tensor)
    if is_plain and tensor.device.type != "lazy" and tensor.data_ptr():
        return tensor.data_ptr(), tensor.shape, tensor.stride()
    return id(tensor)


def copy_of(example: Arguments) -> Arguments:
    """Copies the arguments, since tracing may write to them. Shared and overlapping tensors stay so."""
    memo: dict[Any, Any] = {}
    # `deepcopy` refuses a non-leaf, and keys its memo by id, so the detached tensors must stay alive.
    pairs = [(t, t if t.is_leaf else t.detach()) for t in find_tensors(example.by_path()).values()]

    def copied(value: Any) -> Any:
        try:
            return copy.deepcopy(value, memo)
        except Exception:  # noqa: BLE001 - export must not be blamed for our copy
            # Some tensors, such as sparse CSR, can only be cloned. The rest is for export to take or refuse.
            if isinstance(value, torch.Tensor):
                return value.detach().clone().requires_grad_(value.requires_grad)
            return value

    for tensor, leaf in pairs:
        with torch.enable_grad():
            memo[id(tensor)] = copied(leaf) if leaf is tensor else copied(leaf).requires_grad_().clone()

    return Arguments(
        tuple(map(copied, example.args)), {name: copied(item) for name, item in example.kwargs.items()}
    )


def copy_if_real(example: Arguments | None) -> Arguments | None:
    """Copies an example to call the program on later. Returns None for one that holds no values."""
    tensors = find_tensors(example.by_path()).values() if example else ()
    has_values = not any(torch_compat.is_fake(one) or one.is_meta for one in tensors)
    return copy_of(example) if example and has_values else None


def function_as_module(program: Program, example: Arguments) -> torch.nn.Module:
    """Wraps the model in a module whose `forward` has its parameter names, which `dynamic_shapes` uses."""
    parameters = _parameters(program.model, example)
    keywords = [name for name in example.kwargs if name.isidentifier()]
    rest = ["**keywords_"] if len(keywords) < len(example.kwargs) else []
    declared = ", ".join(["wrapper_", *parameters, *keywords, *rest])
    passed = ", ".join([*parameters, *(f"{name}={name}" for name in keywords), *rest])
    # A closure, since Dynamo looks a function's globals up in the module that they name.
    source = f"lambda function_: lambda {declared}: function_({passed})"
    forward = eval(compile(source, "<model>", "eval"), program.namespace)(program.model)
    forward.__name__ = forward.__qualname__ = "forward"
    forward.__code__ = forward.__code__.replace(co_name="forward")
    return state.as_module(program, forward)


def _parameters(function: Callable[..., Any], example: Arguments) -> list[str]:
    try:
        declared = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Built into torch.
        return [f"arg{index}" for index in range(len(example.args))]
    names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(example.args) <= len(names):
        return names[: len(example.args)]
    return [*names, "*" + next((p.name for p in declared if p.kind == p.VAR_POSITIONAL), "args")]
