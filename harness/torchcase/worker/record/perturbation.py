"""Perturbs an eager program's rounding, to learn how far rounding alone can move each value.

Only a result that was rounded is moved. Copies, maxima and exact arithmetic stay as they are, and equal
numbers move alike, so a tie or a value right on a threshold is never put down to rounding.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

from .. import torch_compat
from . import generators

# In units of the last place. An operator in half precision works in float32 and rounds once. In the wider
# types it rounds at each of its own steps.
_STEPS = {torch.float16: 1, torch.bfloat16: 1, torch.float32: 8, torch.float64: 8}
_HALF = (torch.float16, torch.bfloat16)
_COMPLEX = (torch.complex64, torch.complex128)
# They work element by element, but torch does not tag them so.
_ELEMENTWISE = ("_foreach_", "_to_copy", "copy_")
# Elements. The dozens of intermediate results for so many stay in the cache, and need no fresh pages.
# With more, torch would wake its threads for each, which is slow on a busy machine.
_PIECE = 2**15


class PerturbedRounding(TorchDispatchMode):  # type: ignore[misc]
    """Moves each operator's rounded results up or down by a few units in the last place."""

    supports_higher_order_operators = True

    def __init__(self, seed: int, device: str) -> None:
        super().__init__()
        self.has_rounded = False
        self._multiplier = random.Random(seed).getrandbits(63) | 1
        self._device = device

    def _dispatch(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = args, kwargs or {}
        with torch_compat.without_overrides():
            if getattr(func, "namespace", "") == "higher_order":
                return func(*map(self._inside, args), **given[1])
            if not _may_round(func, tree_flatten(given)[0]):
                return func(*args, **given[1])
            before = _on_tensors(torch.clone, given) if _may_write(func) else given
            is_seeded = torch.Tag.nondeterministic_seeded in func.tags
            state = generators.digest(self._device) if is_seeded else ""
            returned = func(*args, **given[1])
            # Running it again would use up the program's random numbers.
            if not is_seeded or generators.digest(self._device) == state:
                self._move(func, before, _results(func, given, returned))
            return returned

    def _inside(self, branch: Any) -> Any:
        """Keeps the mode on in a branch of `cond`. A dispatch mode is off while an operator runs."""

        def run(*args: Any) -> Any:
            with self:
                return branch(*args)

        return run if isinstance(branch, torch.fx.GraphModule) else branch

    def _move(self, func: Any, before: Any, results: list[torch.Tensor]) -> None:
        """Perturbs in place those results that were rounded. `before` has the arguments as they were."""
        precise = _rerun(func, _in_other_precision(before), results)
        # With no kernel in another precision it is a large fused operator, in which all but zeros round.
        rounded = list(map(_rounded, results, precise or map(torch.zeros_like, results)))
        if not any(mask.any() for mask in rounded):
            return
        self.has_rounded = True
        is_elementwise = torch.Tag.pointwise in func.tags or func.__name__.startswith(_ELEMENTWISE)
        has_terms = len(_real_parts(tree_flatten(before)[0])) > 1 and results[0].dtype not in _HALF
        # A sum or a lerp rounds at the size of its terms, however small it comes out. Moving them shows that.
        shifted = (
            _rerun(func, _on_tensors(self._perturbed, before), results)
            if has_terms or not is_elementwise
            else None
        )
        for index, (result, exact, mask) in enumerate(zip(results, precise or results, rounded)):
            if mask.any():
                other = shifted[index] if shifted else result
                self._move_one(result, exact, mask, other, is_elementwise)

    def _move_one(
        self,
        whole: torch.Tensor,
        precise: torch.Tensor,
        rounded: torch.Tensor,
        shifted: torch.Tensor,
        is_elementwise: bool,
    ) -> None:
        bound = _bound(whole, precise)
        for result, exact, mask, other in _pieces(whole, precise, rounded, shifted):
            shift = (other - result).nan_to_num_(0.0, 0.0, 0.0).clamp_(-bound, bound)
            step = self._signed(torch.maximum(_last_places(result), _inner_error(result, exact)), exact)
            moved = result + (shift * mask if is_elementwise else shift) + step * mask
            result.copy_(torch.where(_is_move(result, moved), moved, result))

    def _perturbed(self, tensor: torch.Tensor) -> torch.Tensor:
        copy = tensor.clone()
        for whole in _real_parts([copy]):
            for (part,) in _pieces(whole):
                moved = part + self._signed(_last_places(part), part) * (part != 0)
                part.copy_(torch.where(_is_move(part, moved), moved, part))
        return copy

    def _signed(self, size: torch.Tensor, unrounded: torch.Tensor) -> torch.Tensor:
        """Gives each size a sign by a hash of its number, since true rounding depends on nothing else."""
        is_wide = unrounded.dtype == torch.float64
        bits = (unrounded.view(torch.int64) if is_wide else unrounded.float().view(torch.int32)).long()
        mixed = bits * self._multiplier
        signs = mixed.bitwise_xor_(mixed >> 32).mul_(self._multiplier).bitwise_right_shift_(63).bitwise_or_(1)
        return size * signs.to(size.dtype)


# Set here, since torch would wrap a method of that name in one that imports the whole compiler.
PerturbedRounding.__torch_dispatch__ = PerturbedRounding._dispatch


def _pieces(first: torch.Tensor, *others: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Cuts tensors of one shape alike, along the dimension that is outermost in the first one's memory."""
    if first.numel() <= _PIECE or first.device.type != "cpu":
        return iter([(first, *others)])
    dimension = max(range(first.dim()), key=lambda one: (first.size(one) > 1, first.stride(one)))
    width = max(1, _PIECE * first.size(dimension) // first.numel())
    return zip(*(tensor.split(width, dimension) for tensor in (first, *others)))


def _rounded(result: torch.Tensor, precise: torch.Tensor) -> torch.Tensor:
    """Marks the finite elements that differ from the precise ones."""
    whole = torch.empty_like(result, dtype=torch.bool)
    for ours, theirs, mask in _pieces(result, precise, whole):
        torch.logical_and(ours.to(theirs.dtype) != theirs, ours.abs() < math.inf, out=mask)
    return whole


def _may_write(func: Any) -> bool:
    # The schema of batch norm hides that it updates the running statistics.
    return bool(func._schema.is_mutable) or "norm" in func.__name__


def _is_move(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """Says whether each element really moves. Adding nothing to a negative zero would take its sign."""
    return (new.abs() < math.inf) & (new != old)


def _may_round(func: Any, given: list[Any]) -> bool:
    """Says whether the operator may round, and is safe to run again. Only torch's own are."""
    if func.namespace != "aten" or func.is_view or torch.Tag.inplace_view in func.tags:
        return False
    tensors = [item for item in given if isinstance(item, torch.Tensor)]
    if any(isinstance(item, torch.Generator) for item in given) or not all(
        map(torch_compat.is_plain, tensors)
    ):
        return False
    names_a_float_dtype = any(isinstance(item, torch.dtype) and item in _STEPS for item in given)
    return names_a_float_dtype or bool(_real_parts(tensors))


def _real_parts(items: list[Any]) -> list[torch.Tensor]:
    """Returns the floating tensors among the items, a complex one as a view of its real numbers."""
    tensors = (item for item in items if torch_compat.is_plain(item))
    return [
        torch.view_as_real(tensor) if tensor.is_complex() else tensor
        for tensor in tensors
        if tensor.dtype in _STEPS or (tensor.dtype in _COMPLEX and not tensor.is_conj())
    ]


def _results(func: Any, given: Any, returned: Any) -> list[torch.Tensor]:
    if returned is None:
        # An operator on lists of tensors writes to them and returns nothing.
        parameters = zip(func._schema.arguments, given[0])
        returned = [value for spec, value in parameters if spec.alias_info and spec.alias_info.is_write]
    return _real_parts(tree_flatten(returned)[0])


def _rerun(func: Any, given: Any, like: list[torch.Tensor]) -> list[torch.Tensor] | None:
    try:
        results = _results(func, given, func(*given[0], **given[1]))
    except (RuntimeError, TypeError, ValueError):
        return None
    return results if [each.shape for each in results] == [each.shape for each in like] else None


def _in_other_precision(given: Any) -> Any:
    """Copies the arguments to another precision. An operator that does not round gives the same there."""
    parts = _real_parts(tree_flatten(given)[0])
    no_wider = any(part.dtype == torch.float64 or part.device.type == "mps" for part in parts)
    real, complex_ = (torch.float32, torch.complex64) if no_wider else (torch.float64, torch.complex128)
    other = {**dict.fromkeys(_STEPS, real), **dict.fromkeys(_COMPLEX, complex_)}
    given = tree_map(lambda item: other.get(item, item) if isinstance(item, torch.dtype) else item, given)
    return _on_tensors(lambda tensor: tensor.to(other.get(tensor.dtype, tensor.dtype), copy=True), given)


def _last_places(tensor: torch.Tensor) -> torch.Tensor:
    limits = torch.finfo(tensor.dtype)
    return tensor.abs().clamp(min=limits.tiny) * (limits.eps * _STEPS[tensor.dtype])


def _inner_error(result: torch.Tensor, precise: torch.Tensor) -> torch.Tensor:
    """Estimates the error made inside an operator. log_softmax adds to 1, and is off by 1's last place."""
    if precise.element_size() <= result.element_size():
        return torch.zeros_like(result)
    error = (precise - result).abs().nan_to_num(0.0).clamp(max=torch.finfo(result.dtype).eps)
    return (error * _STEPS[result.dtype]).to(result.dtype)


def _bound(result: torch.Tensor, precise: torch.Tensor) -> float:
    """Limits a shift. In half precision the terms do not round, so the operator's error bounds it."""

    def largest(tensor: torch.Tensor) -> float:
        return float(tensor.abs().nan_to_num(0.0, 0.0).max())

    limits = torch.finfo(result.dtype)
    bound = limits.max
    if result.dtype in _HALF:
        bound = min(bound, max(limits.eps * largest(result), largest(precise - result)))
    return float(bound)


def _on_tensors(change: Callable[[torch.Tensor], torch.Tensor], given: Any) -> Any:
    return tree_map(lambda item: change(item) if isinstance(item, torch.Tensor) else item, given)
