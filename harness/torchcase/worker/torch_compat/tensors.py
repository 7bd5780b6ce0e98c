"""Looks inside tensors: beneath subclasses, dispatch modes and `torch.func` transforms."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

_TENSOR_MARKS = re.compile(
    r"__|_(torch)?dynamo|_inductor|_is_|_has_|_fsdp|_ddp|_specialize|_in_backward|_optimizer_"
)


def without_overrides() -> Any:
    """Returns a context that keeps our operators away from the program's subclasses and modes."""
    has_modes = torch._C._len_torch_dispatch_stack() or is_under_transform()
    return _without_modes() if has_modes else torch._C.DisableTorchFunction()


@contextlib.contextmanager
def _without_modes() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch._C.DisableTorchFunction())
        if torch._C._len_torch_dispatch_stack():
            stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
        if is_under_transform():
            stack.enter_context(torch._C._DisableFuncTorch())
        yield


def is_under_transform() -> bool:
    """Says whether `vmap`, `grad`, `jvp` or another of `torch.func` is running."""
    return torch._C._functorch.peek_interpreter_stack() is not None


def beneath_transforms(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the plain tensor that holds the values, with the dimensions of each `vmap` first."""
    functorch = torch._C._functorch
    if not functorch.is_functorch_wrapped_tensor(tensor):
        return tensor
    wrappers = []
    while functorch.is_functorch_wrapped_tensor(tensor):
        wrappers.append(tensor)
        tensor = functorch.get_unwrapped(tensor)
    batched = [functorch.maybe_get_bdim(one) for one in wrappers if functorch.is_batchedtensor(one)]
    others = list(range(tensor.dim()))
    # Each wrapper counts the dimensions that those beneath it have left.
    first = [others.pop(dimension) for dimension in reversed(batched)]
    return tensor.permute(*first, *others) if any(batched) else tensor


def tangent_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """Returns the tensor's derivative in forward mode, under `dual_level` or `jvp`."""
    forward_ad, functorch = torch.autograd.forward_ad, torch._C._functorch
    if forward_ad._current_level < 0 or not is_dense(tensor):
        return None
    while functorch.is_batchedtensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    # Unpacking is an operator, which the transform itself must see.
    with _with_transforms():
        return forward_ad.unpack_dual(tensor).tangent


@contextlib.contextmanager
def _with_transforms() -> Iterator[None]:
    keys = [
        getattr(torch._C.DispatchKey, f"FuncTorchDynamicLayer{side}Mode", None) for side in ("Front", "Back")
    ]
    excluded = [key for key in keys if key and torch._C._dispatch_tls_is_dispatch_key_excluded(key)]
    for key in excluded:
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
    try:
        yield
    finally:
        for key in excluded:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, True)


def with_subclass_overrides() -> Any:
    return torch._C._EnableTorchFunction()


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def is_dense(value: Any) -> bool:
    """Says whether it is a tensor with sizes and strides: not sparse, nested or mkldnn."""
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested


def is_plain(value: Any) -> bool:
    """Says whether it is a dense tensor that holds its values itself."""
    return is_dense(value) and not (value.is_meta or is_wrapper(value))


def is_bare(value: Any) -> bool:
    """Says whether it is an ordinary tensor or parameter, with no attribute, gradient or tangent on it."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or vars(value) or not is_dense(value):
        return False
    has_grad = (value.is_leaf or value.retains_grad) and value.grad is not None
    may_have_tangent = torch.autograd.forward_ad._current_level >= 0
    return not (has_grad or may_have_tangent or torch._C._functorch.is_functorch_wrapped_tensor(value))


def is_fake(tensor: torch.Tensor) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_wrapper(tensor: torch.Tensor) -> bool:
    """Says whether it is of a subclass that keeps its values in other tensors."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def own_attributes(tensor: torch.Tensor) -> dict[str, Any]:
    """Returns the attributes that the program has put on a tensor, without torch's private ones."""
    if not vars(tensor):
        return {}
    kind = type(tensor)
    is_torchs = kind.__module__.startswith("torch.") and kind is not torch.nn.Parameter
    hidden = re.compile("_") if is_torchs or is_wrapper(tensor) else _TENSOR_MARKS
    return {name: value for name, value in vars(tensor).items() if not hidden.match(name)}


def awaited(value: Any) -> Any:
    """Returns the result of a functional collective.

    In eager, that is a wrapper which waits at its first use.
    """
    return value.trigger_wait() if type(value).__name__ == "AsyncCollectiveTensor" else value


def leaves_of(value: Any) -> list[Any]:
    return flattened(value)[0]


def flattened(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Returns a pytree's leaves, and a function that puts others in their places."""
    leaves, spec = torch.utils._pytree.tree_flatten(value)
    return list(leaves), lambda others: torch.utils._pytree.tree_unflatten(others, spec)
