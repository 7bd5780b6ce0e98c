"""The record of a candidate program with its header, and what makes one smaller than another."""

import ast
import builtins
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from torchcase.explore.shrink.literals import numbers_in
from torchcase.explore.shrink.trees import Edit, Import, Insertion, edited, names_read, statements
from torchcase.explore.shrink.unused import is_setting, of_backends, unused
from torchcase.syntax.parsing import top_packages
from torchcase.syntax.scopes import Definition, bound_names
from torchcase.worker.protocol.jobs import BODY_NAMES

_STATEMENT_WEIGHT = 4
_serial = itertools.count(1_000_000)


class Size(NamedTuple):
    """How large a draft is. Two are compared field by field, so the most important comes first."""

    packages: int
    is_script: bool
    # Less code to understand is worth more data.
    in_definitions: int
    in_all: int
    keys: int
    magnitudes: int
    characters: int


@dataclass(frozen=True, eq=False)
class Draft:
    """A candidate for the smaller case."""

    # No node of it is shared, and the `lineno` of each statement and import tells it from all others.
    tree: ast.Module
    # The header's, without the modes.
    keys: Mapping[str, Any]
    mode: str

    @staticmethod
    def of(body: list[ast.stmt], keys: Mapping[str, Any], mode: str) -> "Draft":
        tree = _with_torch(edited(ast.Module(body, []), {}))
        for node in ast.walk(tree):
            if isinstance(node, ast.stmt | ast.alias):
                node.lineno = next(_serial)
        return Draft(tree, keys, mode)

    def edited(self, edit: Edit, prunes: bool) -> "Draft":
        """Applies the edit, and drops what it leaves unused. With `prunes`, that includes assignments."""
        allowed = {key: one for key, one in edit.items() if getattr(key, "parent", key) not in self._frozen}
        tree = _with_torch(edited(self.tree, allowed))
        while left := [
            one for one in unused(tree, self.roots, prunes) if _serial_of(one) not in self._unused
        ]:
            tree = edited(tree, dict.fromkeys(left, ()))
        return Draft.of(tree.body, self.keys, self.mode)

    def with_keys(self, **keys: Any) -> "Draft":
        """Sets keys of the header. None takes one away."""
        return replace(self, keys={key: one for key, one in {**self.keys, **keys}.items() if one is not None})

    @property
    def is_script(self) -> bool:
        return bool(self.keys.get("script"))

    @property
    def roots(self) -> tuple[str, ...]:
        """Returns the names that the harness reads."""
        return () if self.is_script else (*BODY_NAMES, "build")

    @cached_property
    def code(self) -> str:
        return ast.unparse(self.tree)

    @cached_property
    def packages(self) -> set[str]:
        """Returns what it imports beside torch and Python's own."""
        preloaded = ast.Import([ast.alias(name) for name in self.keys.get("preload", ())])
        imports = (preloaded, *(one for one in ast.walk(self.tree) if isinstance(one, Import)))
        return {name for one in imports for name in top_packages(one)}

    @cached_property
    def unbound(self) -> set[str]:
        return names_read(*self.tree.body) - bound_names(self.tree) - vars(builtins).keys()

    @cached_property
    def size(self) -> Size:
        nodes = list(ast.walk(self.tree))
        definitions = [one for one in self.tree.body if isinstance(one, Definition)]
        return Size(
            len(self.packages),
            self.is_script,
            sum(
                _weight(node)
                for one in definitions
                for node in ast.walk(one)
                if not isinstance(node, ast.arg)
            ),
            sum(map(_weight, nodes)),
            len(self.keys) - ("grad" in self.keys),
            sum(map(_magnitude, nodes)),
            len(self.code),
        )

    @cached_property
    def _frozen(self) -> set[ast.AST]:
        """Returns the nodes of the program's own backends, in which an edit could plant another fault."""
        return {node for top in of_backends(self.tree) for node in ast.walk(top) if node is not top}

    @cached_property
    def _unused(self) -> set[int]:
        """Returns what was unused before any edit, which another pass tries to delete."""
        return set(map(_serial_of, unused(self.tree, self.roots, with_assignments=True)))


def _serial_of(node: ast.AST) -> int:
    return getattr(node, "lineno", 0)


def _with_torch(tree: ast.Module) -> ast.Module:
    """Imports `torch` if a recorded value needs it, since the program may know it by another name."""
    if "torch" not in names_read(*tree.body) - bound_names(tree):
        return tree
    first = next(one for one in tree.body if not (isinstance(one, Import) and is_setting(one)))
    return edited(tree, {Insertion(tree, "body", first): statements("import torch")})


def _weight(node: ast.AST) -> int:
    if numbers := numbers_in(node):
        return 2 * numbers.array.size.bit_length()
    if isinstance(node, ast.stmt):
        return 1 if isinstance(node, ast.Pass) else _STATEMENT_WEIGHT
    if isinstance(node, ast.Name):
        return 2
    return isinstance(node, ast.expr | ast.arg | ast.keyword | ast.alias | ast.ExceptHandler)


def _magnitude(node: ast.AST) -> int:
    if numbers := numbers_in(node):
        return numbers.array.size + numbers.array.ndim
    return abs(node.value) if isinstance(node, ast.Constant) and type(node.value) is int else 0
