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
# An elementwise operator is run again on so many at a time, so that no wider copy of a huge tensor is made.
_CHUNK = 2**20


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
                for chunk in _chunks(func, before, _results(func, given, returned)):
                    self._move(func, *chunk)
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
        rounded = list(map(_has_rounded, results, precise or map(torch.zeros_like, results)))
        if not any(rounded):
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
        for index, result in enumerate(results):
            if rounded[index]:
                exact, other = (None if ones is None else ones[index] for ones in (precise, shifted))
                self._move_one(result, exact, other, is_elementwise)

    def _move_one(
        self,
        whole: torch.Tensor,
        precise: torch.Tensor | None,
        shifted: torch.Tensor | None,
        is_elementwise: bool,
    ) -> None:
        """It uses no masks, which cost several times what arithmetic does."""
        sides = (whole if side is None else side for side in (precise, shifted))
        bound = _bound(whole, whole if precise is None else precise) if whole.dtype in _HALF else None
        for result, exact, other in _pieces(whole, *sides):
            error = (
                result.abs() if precise is None else (result.to(exact.dtype) - exact).abs_().nan_to_num_(1.0)
            )
            is_rounded = error.sign().to(result.dtype)
            size = _last_places(result)
            if exact.element_size() > result.element_size():
                size = torch.maximum(size, _inner_error(error, result.dtype))
            step = size.mul_(is_rounded).mul_(self._coins(exact).bitwise_or_(1).to(result.dtype))
            if shifted is not None:
                shift = (other - result).nan_to_num_(0.0, 0.0, 0.0)
                shift = shift if bound is None else shift.clamp_(-bound, bound)
                step += shift.mul_(is_rounded) if is_elementwise else shift
            # Nothing becomes infinite, or stops being so. Only subtracting +0 keeps the sign of a zero.
            result -= (result - (result + step)).nan_to_num_(0.0, 0.0, 0.0).add_(0.0)

    def _perturbed(self, tensor: torch.Tensor) -> torch.Tensor:
        copy = tensor.clone()
        for whole in _real_parts([copy]):
            share = torch.finfo(whole.dtype).eps * _STEPS[whole.dtype]
            for (part,) in _pieces(whole):
                part.mul_(self._coins(part).to(part.dtype).mul_(2 * share).add_(1 + share))
        return copy

    def _coins(self, unrounded: torch.Tensor) -> torch.Tensor:
        """Gives each number a 0 or a -1 by its hash, since true rounding depends on nothing else."""
        is_wide = unrounded.dtype == torch.float64
        bits, width = (
            (unrounded.view(torch.int64), 64) if is_wide else (unrounded.float().view(torch.int32), 32)
        )
        multiplier = self._multiplier % 2 ** (width - 1)
        mixed = bits * multiplier
        return mixed.bitwise_xor_(mixed >> width // 2).mul_(multiplier).bitwise_right_shift_(width - 1)


# Set here, since torch would wrap a method of that name in one that imports the whole compiler.
PerturbedRounding.__torch_dispatch__ = PerturbedRounding._dispatch


def _chunks(func: Any, given: Any, results: list[torch.Tensor]) -> Iterator[tuple[Any, list[torch.Tensor]]]:
    """Cuts a large elementwise operator's arguments and results alike. Any other stays whole."""
    is_large = len(results) == 1 and results[0].numel() > _CHUNK and torch.Tag.pointwise in func.tags
    leaves, rebuild = torch_compat.flattened(given) if is_large else ([], None)
    cut = {index: one for index, one in enumerate(leaves) if isinstance(one, torch.Tensor) and one.dim()}
    if not (rebuild and cut) or any(one.shape != results[0].shape for one in cut.values()):
        yield given, results
        return
    for result, *parts in _pieces(results[0], *cut.values(), size=_CHUNK):
        chosen = dict(zip(cut, parts))
        yield rebuild([chosen.get(index, one) for index, one in enumerate(leaves)]), [result]


def _pieces(first: torch.Tensor, *others: torch.Tensor, size: int = 0) -> Iterator[tuple[torch.Tensor, ...]]:
    """Cuts tensors of one shape alike, along the dimension that is outermost in the first one's memory."""
    size = size or _PIECE
    if first.numel() <= size or first.device.type != "cpu":
        return iter([(first, *others)])
    dimension = max(range(first.dim()), key=lambda one: (first.size(one) > 1, first.stride(one)))
    width = max(1, size * first.size(dimension) // first.numel())
    return zip(*(tensor.split(width, dimension) for tensor in (first, *others)))


def _has_rounded(result: torch.Tensor, precise: torch.Tensor) -> bool:
    """Says whether a finite element differs from the precise one."""
    for ours, theirs in _pieces(result, precise):
        alike = ours.to(theirs.dtype)
        if not torch.equal(alike, theirs) and ((alike != theirs) & (ours.abs() < math.inf)).any():
            return True
    return False


def _may_write(func: Any) -> bool:
    # The schema of batch norm hides that it updates the running statistics.
    return bool(func._schema.is_mutable) or "norm" in func.__name__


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
    return tensor.abs().clamp_(min=limits.tiny).mul_(limits.eps * _STEPS[tensor.dtype])


def _inner_error(error: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Estimates the error made inside an operator. log_softmax adds to 1, and is off by 1's last place."""
    return error.to(dtype).clamp_(max=torch.finfo(dtype).eps).mul_(_STEPS[dtype])


def _bound(result: torch.Tensor, precise: torch.Tensor) -> float:
    """Limits a shift in half precision. There the terms do not round, so the operator's error bounds it."""

    def largest(tensor: torch.Tensor) -> float:
        return float(tensor.abs().nan_to_num(0.0, 0.0).max())

    limits = torch.finfo(result.dtype)
    return float(min(limits.max, max(limits.eps * largest(result), largest(precise - result))))


def _on_tensors(change: Callable[[torch.Tensor], torch.Tensor], given: Any) -> Any:
    return tree_map(lambda item: change(item) if isinstance(item, torch.Tensor) else item, given)
