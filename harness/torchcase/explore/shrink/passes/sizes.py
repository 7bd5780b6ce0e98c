"""The passes of `shrink` that make shapes, numbers and recorded tensors smaller."""

import ast
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.literals import numbers_in, numbers_node
from torchcase.explore.shrink.passes import in_chunks
from torchcase.explore.shrink.trees import Edit, expression, parents, preorder

# Sizes 0 and 1 take paths of their own in the compiler.
_SMALLEST_ORDINARY = 2
_FEW = 4
_DIGITS = (1, 2, 4, 8)
_Array = NDArray[Any]


def generated_tensors(draft: Draft) -> Iterator[Edit]:
    """Puts a call such as `torch.randn(2, 3)` in place of the numbers, where they do not matter."""
    above, arrays = parents(draft.tree), _arrays(draft)
    for rank in range(2):
        edits: list[Edit] = []
        for node, array in arrays.items():
            call, makers = above[node], _makers(array)[rank:]
            if array.size > _FEW and makers and isinstance(call, ast.Call):
                dtype = {"i": "torch.int64", "b": "torch.bool"}.get(array.dtype.kind)
                keywords = call.keywords or ([ast.keyword("dtype", expression(dtype))] if dtype else [])
                shape: list[ast.expr] = [ast.Constant(size) for size in array.shape]
                edits.append({call: ast.Call(expression(f"torch.{makers[0]}"), shape, keywords)})
        yield from in_chunks(edits)


def _makers(array: _Array) -> list[str]:
    """Lists the factories that fit. A probability must stay positive, or an operator may differ rightly."""
    if array.dtype.kind != "f":
        return ["ones", "zeros"] if array.any() else ["zeros"]
    if (array < 0).any():
        return ["randn", "rand"]
    return ["rand", "ones"] if (array >= 1).any() else ["rand"]


def shapes(draft: Draft) -> Iterator[Edit]:
    """Changes a size wherever it stands, or else in all new tensors, since shapes have to agree."""
    arrays, numbers, above = _arrays(draft), _whole_numbers(draft), parents(draft.tree)
    of_tensors = {node: size for node, size in numbers.items() if _makes_tensor(above[node])}
    recorded = {size for array in arrays.values() for size in array.shape}
    sizes = sorted({*numbers.values(), *recorded} - {0, 1}, reverse=True)
    yield _resized(dict.fromkeys(sizes, _SMALLEST_ORDINARY), numbers, arrays, from_end=False)
    for old in sizes:
        news = dict.fromkeys((1, _SMALLEST_ORDINARY, (old + 1) // 2))
        ends = (False, True) if old in recorded else (False,)
        for new, where, from_end in itertools.product(news, (numbers, of_tensors), ends):
            yield _resized({old: new}, where, arrays, from_end)


def _resized(
    new: dict[int, int], numbers: dict[ast.AST, int], arrays: dict[ast.AST, _Array], from_end: bool
) -> Edit:
    edit = {node: ast.Constant(new[size]) for node, size in numbers.items() if size in new}
    for node, array in arrays.items():
        lengths: list[int] = [new.get(size) or size for size in array.shape]
        part = array[tuple(slice(-length, None) if from_end else slice(length) for length in lengths)]
        edit |= {node: numbers_node(part)} if part.size < array.size else {}
    return edit


def _makes_tensor(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("randn", "rand", "ones", "zeros")


def single_tensors(draft: Draft) -> Iterator[Edit]:
    """Flattens or halves one tensor, for a size that is the same as another by chance."""
    arrays = _arrays(draft)
    yield {node: numbers_node(array.reshape(-1)) for node, array in arrays.items() if array.ndim > 1}
    for node, array in arrays.items():
        for axis in (axis for axis, size in enumerate(array.shape) if size > 1 and array.size > _FEW):
            yield from ({node: numbers_node(half)} for half in np.array_split(array, 2, axis))


def rounded_tensors(draft: Draft) -> Iterator[Edit]:
    real = {node: array for node, array in _arrays(draft).items() if array.dtype.kind == "f"}
    for digits in _DIGITS:
        rounded = np.vectorize(lambda number, digits=digits: float(f"{number:.{digits}g}"))
        yield from in_chunks([{node: numbers_node(rounded(array))} for node, array in real.items()])


def _arrays(draft: Draft) -> dict[ast.AST, _Array]:
    return {node: numbers.array for node in preorder(draft.tree) if (numbers := numbers_in(node))}


def _whole_numbers(draft: Draft) -> dict[ast.AST, int]:
    """Returns the integers that may be sizes: not negative ones, nor those that name a dimension."""
    above = parents(draft.tree)

    def is_size(node: ast.AST) -> bool:
        outer = above[node]
        is_axis = getattr(getattr(outer, "func", None), "attr", "") in ("permute", "transpose", "unsqueeze")
        return not (is_axis or isinstance(outer, ast.UnaryOp) or getattr(outer, "arg", "") == "dim")

    constants = (node for node in preorder(draft.tree) if isinstance(node, ast.Constant))
    return {node: node.value for node in constants if type(node.value) is int and is_size(node)}
