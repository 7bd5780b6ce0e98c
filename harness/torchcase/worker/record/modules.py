"""Lists what a module and its children hold, by dotted name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

from .. import torch_compat
from ..protocol.tracing import ModuleNames


def module_entries(root: torch.nn.Module) -> dict[str, Any]:
    """Returns every parameter, buffer and attribute. A shared one stands under each of its names."""
    entries = {}
    for prefix, module in _submodules(torch_compat.unwrapped(root), "", ()):
        for name, value in torch_compat.own_entries(module).items():
            entries[prefix + name] = value
    return entries


def module_tensors(root: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: item for name, item in module_entries(root).items() if isinstance(item, torch.Tensor)}


def naming(module: torch.nn.Module) -> ModuleNames:
    name = torch_compat.without_compile_prefix
    return ModuleNames(
        keys=tuple(name(key) for key in torch_compat.state_keys(module)),
        identities={name(key): id(tensor) for key, tensor in torch_compat.registered_tensors(module)},
    )


def _submodules(
    module: torch.nn.Module, prefix: str, ancestors: tuple[int, ...]
) -> Iterator[tuple[str, torch.nn.Module]]:
    if id(module) not in ancestors:
        yield prefix, module
        for name, child in torch_compat.own_children(module).items():
            yield from _submodules(child, f"{prefix}{name}.", (*ancestors, id(module)))
