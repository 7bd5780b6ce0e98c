"""Makes what a site returns: the compiler's result or the uncompiled program, with its calls observed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from ... import torch_compat
from .registry import Function, SiteRegistry, TrackedProgram

_RETURN_SELF = (
    *("to", "cuda", "xpu", "cpu", "type", "to_empty", "float", "half", "double", "bfloat16"),
    *("train", "eval", "requires_grad_", "apply", "share_memory"),
)
_REGISTER_HOOKS = tuple(
    f"register_{kind}_hook" for kind in ("forward", "forward_pre", "full_backward", "full_backward_pre")
)
# Python looks these up on the class.
_OF_THE_CLASS = (
    *("__len__", "__iter__", "__getitem__", "__setitem__", "__delitem__", "__contains__", "__bool__"),
    *("__repr__", "__dir__", "__enter__", "__exit__"),
)


class _HookHolder(torch.nn.Module):  # type: ignore[misc]
    """Takes the hooks that are put on a site's result, which the program itself must not get."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        object.__setattr__(self, "_module", module)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_module"], name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._module(*args, **kwargs)


def wrap_compiled(sites: SiteRegistry, tracked: TrackedProgram, result: Any) -> Any:
    """Has the calls of the compiler's result observed. Only a function is replaced by another object."""
    wrap = functools.partial(sites.wrap, tracked)
    if isinstance(result, torch.nn.Module):
        torch_compat.route_calls(result, wrap)
        if not tracked.site.step:
            vars(result)["forward"] = wrap(result.forward)
    elif inspect.isclass(result):
        result.__call__ = wrap(result.__call__)  # type: ignore[method-assign]
    elif inspect.isroutine(result) or not tracked.site.step:
        return wrap(result)
    else:
        kind = type(result)
        result.__class__ = type(kind.__name__, (kind,), {"__call__": wrap(kind.__call__)})
    return result


def wrap_eager(
    sites: SiteRegistry,
    tracked: TrackedProgram,
    program: Any,
    get_missing: Callable[[str], Any] | None = None,
) -> Any:
    """Returns the uncompiled program behind a proxy, which tells a call through the site from any other.

    `get_missing` gives the attributes that only the compiler's result has.
    """
    if inspect.isclass(program):
        return wrap_compiled(sites, tracked, program)
    if not isinstance(program, torch.nn.Module):
        return sites.wrap(tracked, program)
    module = torch_compat.unwrapped(program)
    hook_holder = _HookHolder(module)
    # Unless it has hooks of its own, the shell stays out of the way: a global hook would fire for it too.
    call = sites.wrap(
        tracked,
        lambda *args, **kwargs: (hook_holder if torch_compat.has_own_hooks(hook_holder) else module)(
            *args, **kwargs
        ),
    )
    own: dict[str, Any] = {"__call__": call, "_orig_mod": module}
    own.update((name, getattr(hook_holder, name)) for name in _REGISTER_HOOKS)
    if not tracked.site.step:
        own["forward"] = sites.wrap(tracked, hook_holder.forward)
        own["state_dict"] = functools.partial(_state_dict, module)
        own["load_state_dict"] = functools.partial(_load_state_dict, module)

    def get(self: Any, name: str) -> Any:
        if name in own:
            return own[name]
        if name == "__deepcopy__" and hasattr(type(self), name):
            return object.__getattribute__(self, name)
        if name == "compile":
            return functools.partial(_compile_in_place, self, module)
        if get_missing and not name.startswith("__") and not hasattr(module, name):
            return get_missing(name)
        value = getattr(module, name)
        return _returning(self, module, value) if name in _RETURN_SELF and callable(value) else value

    members = {
        "__getattribute__": get,
        "__setattr__": lambda self, name, value: setattr(module, name, value),
        "__delattr__": lambda self, name: delattr(module, name),
        "__call__": staticmethod(call),
        **{
            name: staticmethod(getattr(module, name)) for name in _OF_THE_CLASS if hasattr(type(module), name)
        },
    }
    return object.__new__(type(type(module).__name__, (torch_compat.ModuleWrapper,), members))


def _state_dict(module: torch.nn.Module, *args: Any, **options: Any) -> Any:
    """Returns the state_dict with a compiled module's keys. A parent module names a prefix of its own."""
    return module.state_dict(
        *args, **{"prefix": torch_compat.COMPILE_PREFIX, **options} if not args else options
    )


def _load_state_dict(module: torch.nn.Module, state_dict: Any, *args: Any, **options: Any) -> Any:
    entries = {key.removeprefix(torch_compat.COMPILE_PREFIX): value for key, value in state_dict.items()}
    return module.load_state_dict(entries, *args, **options)


def _compile_in_place(wrapper: Any, module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
    """Calls `Module.compile`. That makes a site of its own, which takes over the wrapper's calls."""
    module.compile(*args, **kwargs)
    type(wrapper).__call__ = staticmethod(module)


def _returning(wrapper: Any, module: torch.nn.Module, method: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        return wrapper if result is module else result

    return call
