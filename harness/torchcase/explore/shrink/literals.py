"""Packs the numbers in `torch.tensor([...])` into one node, so that no pass walks through them."""

import ast
import re
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

_NOT_FINITE = re.compile(r"\b(inf|nan)\b")
_PLAIN = (ast.List, ast.Constant, ast.UnaryOp, ast.USub, ast.Load, ast.Attribute, ast.Name)


@dataclass(eq=False, repr=False)
class NumberList:
    array: NDArray[Any]

    def __post_init__(self) -> None:
        self._text = _NOT_FINITE.sub(r"torch.\1", repr(self.array.tolist()))

    def __repr__(self) -> str:
        return self._text


def numbers_node(array: NDArray[Any]) -> ast.Constant:
    # ast.unparse writes the repr of any constant.
    return ast.Constant(cast(int, NumberList(array)))


def numbers_in(node: ast.AST) -> NumberList | None:
    value: object = node.value if isinstance(node, ast.Constant) else None
    return value if isinstance(value, NumberList) else None


def pack_numbers(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name("torch"), "tensor"), [ast.List() as items, *_]):
                if (array := _array(items)) is not None:
                    node.args[0] = numbers_node(array)


def _array(items: ast.List) -> NDArray[Any] | None:
    if not all(isinstance(node, _PLAIN) for node in ast.walk(items)):
        return None
    names = {"__builtins__": {}, "torch": SimpleNamespace(inf=np.inf, nan=np.nan)}
    try:
        array = np.array(eval(ast.unparse(items), names))
    except (NameError, AttributeError, TypeError, ValueError):
        return None
    return array if array.size and array.dtype.kind in "bif" else None
