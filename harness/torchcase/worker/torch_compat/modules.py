"""Looks inside an `nn.Module`, leaving out what torch, DDP and the compiler keep there for themselves."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

COMPILE_PREFIX = "_orig_mod."
_BOOKKEEPING = set(vars(torch.nn.Module())) - {"training"}
# DDP also keeps second names for its module's tensors, and handles that show nothing.
_DDP_BOOKKEEPING = _BOOKKEEPING | {
    *("_module_parameters", "modules_buffers", "named_module_buffers"),
    *("logger", "process_group", "reducer"),
}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_GLOBAL_HOOKS = tuple(f"_global{name}" for name in _HOOKS)
_COMPILER_MARKS = re.compile(r"_?_?(torch)?dynamo|__|_is_torch_compile$|_compiled_call_impl$|_export_root$")
_is_mark = functools.lru_cache(maxsize=4096)(_COMPILER_MARKS.match)


def own_entries(module: torch.nn.Module) -> dict[str, Any]:
    """Returns a module's own parameters, buffers and attributes, without those of its children."""
    if isinstance(module, torch.jit.ScriptModule):
        return dict([*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)])
    own = vars(module)
    hidden = (
        _DDP_BOOKKEEPING if isinstance(module, torch.nn.parallel.DistributedDataParallel) else _BOOKKEEPING
    )
    attributes = {name: value for name, value in own.items() if name not in hidden and not _is_mark(name)}
    return {**own.get("_parameters", {}), **own.get("_buffers", {}), **attributes}


def without_compiler_marks(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not _is_mark(name)}


def hooks_of(item: Any) -> list[Any]:
    """Returns every hook that may run when this module is called, or when this tensor gets its gradient."""
    if issubclass(type(item), torch.Tensor):
        with torch._C.DisableTorchFunction():
            tables = [item._backward_hooks, getattr(item, "_post_accumulate_grad_hooks", None)]
    elif issubclass(type(item), torch.nn.Module):
        tables = [vars(item).get(name) for name in _HOOKS]
        tables += map(vars(torch.nn.modules.module).get, _GLOBAL_HOOKS)
    else:
        return []
    return [hook for table in tables if table for hook in table.values()]


def has_own_hooks(module: torch.nn.Module) -> bool:
    return any(vars(module)[name] for name in _HOOKS)


class ModuleWrapper(torch.nn.Module):  # type: ignore[misc]
    """The base of a site's result for a module in eager. Like a compiled one, it has `_orig_mod`."""


def unwrapped(value: Any) -> Any:
    """Returns the user's own module from beneath torch.compile's wrappers and ours."""
    while issubclass(type(value), ModuleWrapper) or type(value).__name__ == "OptimizedModule":
        value = value._orig_mod
    return value


def own_children(module: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return {name: unwrapped(child) for name, child in module._modules.items() if child is not None}


def unwrap_children(root: torch.nn.Module) -> None:
    for module in list(root.modules()):
        module._modules.update(own_children(module))


def registered_tensors(module: torch.nn.Module) -> list[tuple[str, torch.Tensor]]:
    return [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]


def state_keys(module: torch.nn.Module) -> list[str]:
    """Returns the state_dict keys of parameters and buffers, without running the module's hooks."""
    transient = {
        f"{prefix}.{name}".lstrip(".")
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for name in getattr(owner, "_non_persistent_buffers_set", ())
    }
    return [name for name, _ in registered_tensors(module) if name not in transient]


def without_compile_prefix(name: str) -> str:
    return name.replace(COMPILE_PREFIX, "")


def is_sharding_state(kind: type) -> bool:
    """Says whether this class is FSDP's bookkeeping, in which every part leads to every other."""
    return kind.__module__.startswith(("torch.distributed.fsdp.", "torch.distributed._composable"))


def route_calls(module: torch.nn.Module, wrap: Callable[[Any], Any]) -> None:
    """Wraps every call of a module, hooks included.

    Unlike a new `__call__`, this leaves the class alone, and is not copied or saved.
    """
    vars(module)["_compiled_call_impl"] = wrap(module._compiled_call_impl or module._call_impl)


def owner_of_call(function: Any) -> Any:
    """Returns the module if this is its `_call_impl`, which `Module.compile` hands to torch.compile."""
    return function.__self__ if getattr(function, "__name__", "") == "_call_impl" else function
