"""Lists the ATen operators of a run, and notices when eager does something that torch leaves undefined."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...protocol.samples import OperatorLog
from ...record.ties import decomposed, has_ties, named_arguments

Given = dict[str, Any]
_WITHOUT_SUMS = ("_to_copy", "copy", "cat", "floor_divide", "amax", "amin", "max", "min", "arg")
# torch's note on numerical accuracy promises nothing for these on NaN or infinity.
_FACTORIZATIONS = re.compile(r"linalg_(?!vector_norm|cross)|cholesky|geqrf|ormqr|triangular_solve")


class OperatorLogger(TorchDispatchMode):  # type: ignore[misc]
    """Fills an `OperatorLog`: in eager as a dispatch mode, and otherwise through `note`."""

    supports_higher_order_operators = True

    def __init__(self, is_in_call: Callable[[], bool] = lambda: True) -> None:
        super().__init__()
        self.log = OperatorLog()
        self._is_in_call = is_in_call
        # By address: whether the first tensor that was seen in each storage is an expanded one.
        self._is_expanded: dict[int, bool] = {}

    def note(self, operator: Any) -> str:
        name: str = getattr(operator, "__name__", "").partition(".")[0].rstrip("_")
        if name not in self.log.names:
            self.log.names.append(name)
        return name

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not (self._is_in_call() and hasattr(func, "_schema")):
            return func(*args, **(kwargs or {}))
        if (result := decomposed(self, func, args, kwargs)) is not NotImplemented:
            return result
        name, given = self.note(func), named_arguments(func, args, kwargs)
        # A tensor that is sparse or nested cannot be looked at in this way.
        with contextlib.suppress(RuntimeError, IndexError):
            found = (what for what, applies in _UNDEFINED.items() if applies(name, given))
            self.log.undefined = self.log.undefined or next(found, "")
            if self._writes_to_expanded(func, given) or _writes_over_its_input(func, given):
                self.log.undefined = "an operator writes to memory that it reaches in two ways"
            if _may_overflow_in_a_sum(func, given):
                self.log.undefined = "the order of a sum decides whether it overflows"
        result = func(*args, **(kwargs or {}))
        if has_ties(func, given, result):
            self.log.undefined = "equal keys may come in any order"
        return result

    def _writes_to_expanded(self, operator: Any, given: Given) -> bool:
        for tensor in _tensors(given):
            self._is_expanded.setdefault(tensor.untyped_storage().data_ptr(), _is_expanded(tensor))
        return any(
            _is_expanded(one) or self._is_expanded[one.untyped_storage().data_ptr()]
            for one in _written(operator, given)
        )


def _is_expanded(tensor: torch.Tensor) -> bool:
    return any(size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride()))


def _tensors(given: Given) -> list[torch.Tensor]:
    return [one for one in given.values() if isinstance(one, torch.Tensor) and one.numel()]


def _written(operator: Any, given: Given) -> list[torch.Tensor]:
    arguments = (one for one in operator._schema.arguments if one.alias_info and one.alias_info.is_write)
    return _tensors({one.name: given.get(one.name) for one in arguments})


def _may_overflow_in_a_sum(operator: Any, given: Given) -> bool:
    if (
        torch.Tag.pointwise in operator.tags
        or operator.is_view
        or operator.__name__.startswith(_WITHOUT_SUMS)
    ):
        return False
    floats = (one for one in _tensors(given) if one.is_floating_point())
    return any(bool((one.isfinite() & (one.abs() > torch.finfo(one.dtype).max / 8)).any()) for one in floats)


def _casts_out_of_range(name: str, given: Given) -> bool:
    source = given.get("src", given.get("self") if name == "_to_copy" else None)
    if source is None:
        return False
    dtype = given.get("dtype") if name == "_to_copy" else given["self"].dtype
    is_integer = dtype not in (None, torch.bool) and not (dtype.is_floating_point or dtype.is_complex)
    if not (is_integer and isinstance(source, torch.Tensor) and source.is_floating_point()):
        return False
    limits = torch.iinfo(dtype)
    return not bool(((source.double() > limits.min - 1.0) & (source.double() < limits.max + 1.0)).all())


def _samples_too_far(name: str, given: Given) -> bool:
    grid = given.get("grid") if name.startswith("grid_sampler") else None
    return grid is not None and bool((grid.abs() * max(given["input"].shape) > 2**24).any())


def _has_no_degree(name: str, given: Given) -> bool:
    return "polynomial" in name and not bool((torch.as_tensor(given["n"]).double().abs() < 2**31).all())


def _shifts_too_far(name: str, given: Given) -> bool:
    if not name.endswith(("left_shift", "right_shift", "lshift", "rshift")):
        return False
    count, bits = torch.as_tensor(given["other"]), 8 * torch.as_tensor(given["self"]).element_size()
    return bool(((count < 0) | (count >= bits)).any())


def _writes_twice(name: str, given: Given) -> bool:
    if given.get("accumulate") or given.get("reduce"):
        return False
    if name in ("index_put", "_index_put_impl"):
        indices = [one for one in given["indices"] if one is not None and one.dtype != torch.bool]
        rows = torch.stack(torch.broadcast_tensors(*indices), -1).reshape(-1, len(indices))
        return len(rows.unique(dim=0)) < len(rows) or bool((rows < 0).any())
    if name == "scatter":
        ordered = torch.atleast_1d(given["index"]).movedim(given["dim"], 0).sort(0).values
        return bool((ordered[1:] == ordered[:-1]).any())
    index = given.get("index", given.get("indices"))
    is_plain_write = name in ("index_copy", "put", "max_unpool2d", "max_unpool3d")
    return is_plain_write and index is not None and len(index.unique()) < index.numel()


def _searches_unsorted(name: str, given: Given) -> bool:
    if name not in ("searchsorted", "bucketize"):
        return False
    sequence = given["sorted_sequence" if name == "searchsorted" else "boundaries"]
    ordered = sequence if given.get("sorter") is None else sequence.gather(-1, given["sorter"])
    return not torch.equal(ordered, sequence.sort().values)


def _reads_raw_memory(name: str, given: Given) -> bool:
    if name.startswith("as_strided"):
        tensor = given["self"]
        return bool(tensor.storage_offset()) or not tensor.is_contiguous()
    return name in ("resize", "resize_as", "set")


def _factorizes_no_number(name: str, given: Given) -> bool:
    return bool(_FACTORIZATIONS.search(name)) and not all(one.isfinite().all() for one in _tensors(given))


def _convolves_with_gaps(name: str, given: Given) -> bool:
    """Says whether a NaN or an infinity may meet zeros that only some algorithms multiply with."""
    if name != "convolution":
        return False
    has_gaps = given["transposed"] or max(given["dilation"]) > 1
    return not all(given[key].isfinite().all() for key in (("weight", "input") if has_gaps else ("weight",)))


def _writes_over_its_input(operator: Any, given: Given) -> bool:
    """Says whether what it writes overlaps another argument, which is not the very same view."""
    for written in _written(operator, given):
        own, others = _addresses(written), (_addresses(one) for one in _tensors(given) if one is not written)
        if any(not torch.equal(own, other) and torch.isin(own, other).any() for other in others):
            return True
    return False


def _addresses(tensor: torch.Tensor) -> torch.Tensor:
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    steps = torch.arange(span).as_strided(tensor.shape, tensor.stride())
    return steps.flatten() * tensor.element_size() + tensor.data_ptr()


_UNDEFINED: dict[str, Callable[[str, Given], bool]] = {
    "a float that does not fit is cast to an integer": _casts_out_of_range,
    "a grid's coordinate is too large to name a pixel": _samples_too_far,
    "a polynomial's degree does not fit an integer": _has_no_degree,
    "a shift is negative, or wider than its integer": _shifts_too_far,
    "an index is written to twice": _writes_twice,
    "a sequence that is searched is not sorted": _searches_unsorted,
    "the result depends on the memory around a tensor": _reads_raw_memory,
    "a factorization is given NaN or infinity": _factorizes_no_number,
    "a convolution may multiply NaN or infinity with its padding": _convolves_with_gaps,
}
