"""Builds, copies and reads syntax trees."""

import ast
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from torchcase.explore.shrink.literals import pack_numbers
from torchcase.syntax.parsing import parse
from torchcase.syntax.scopes import free_names

Node = TypeVar("Node", bound=ast.AST)
Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True, eq=False)
class Insertion:
    """A place in one of a node's lists. Several edits can each put something there."""

    parent: ast.AST
    field: str
    # Before this item, or else at the end.
    before: ast.AST | None = None


# What takes the place of each node. Only a member of a list can give way to none or to several.
Edit = Mapping[Any, ast.AST | Sequence[ast.AST]]


def statements(text: str) -> list[ast.stmt]:
    tree = parse(text)
    pack_numbers(tree)
    return tree.body


def expression(text: str) -> ast.expr:
    (statement,) = statements(f"({text})")
    assert isinstance(statement, ast.Expr)
    return statement.value


def name_node(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assignment(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store())], value, lineno=0)


def changed(node: Node, **fields: object) -> Node:
    """Returns a shallow copy with these fields."""
    made = type(node).__new__(type(node))
    vars(made).update(vars(node), **fields)
    return made


def edited(root: Node, edit: Edit) -> Node:
    """Returns an edited copy. The edit also applies inside its own replacements, so nested ones add up."""
    gaps: dict[tuple[ast.AST, str, ast.AST | None], list[Insertion]] = {}
    for key in edit:
        if isinstance(key, Insertion):
            gaps.setdefault((key.parent, key.field, key.before), []).append(key)

    def copies(node: Any, entered: frozenset[object]) -> list[Any]:
        if node in edit and node not in entered:
            found = edit[node]
            every = [found] if isinstance(found, ast.AST) else found
            return [made for one in every for made in copies(one, entered | {node})]
        if not isinstance(node, ast.AST):
            return [node]
        made = changed(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.AST):
                setattr(made, field, next(iter(copies(value, entered)), None))
            elif isinstance(value, list):
                items = [one for item in value for one in (*gaps.get((node, field, item), ()), item)]
                items += gaps.get((node, field, None), ())
                setattr(made, field, [copy for item in items for copy in copies(item, entered)])
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(made, "body", None) == []:
            vars(made)["body"] = [ast.Pass()]
        return [made]

    result: Node = copies(root, frozenset())[0]
    return result


def preorder(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(list(ast.iter_child_nodes(node)))


def parents(tree: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def blocks(tree: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    """Yields each list of statements, with its owner, from the outside in."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list) and block:
                yield node, block


def leading_imports(body: Sequence[ast.stmt]) -> int:
    return next((n for n, one in enumerate(body) if not isinstance(one, Import)), 0)


def functions(tree: ast.AST) -> list[ast.FunctionDef]:
    return [node for node in preorder(tree) if isinstance(node, ast.FunctionDef)]


def names_read(*nodes: ast.AST) -> set[str]:
    """Returns the names that the nodes read from the scope that holds them."""
    names = {one.id for node in nodes for one in free_names(node) if not isinstance(one.ctx, ast.Store)}
    for node in itertools.chain.from_iterable(map(ast.walk, nodes)):
        if isinstance(node, ast.AugAssign) and node in nodes and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            names.update(node.names)
    return names


def all_names(tree: ast.AST) -> set[str]:
    fields = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name", ast.ClassDef: "name"}
    names = {getattr(node, fields[type(node)]) for node in ast.walk(tree) if type(node) in fields}
    return names | {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}


def unused_names(wanted: Iterable[str], taken: set[str]) -> Iterator[str]:
    """Yields the wanted names that are free, then the first with a number. Adds each to `taken`."""
    first, *others = wanted
    for name in itertools.chain((first, *others), (f"{first}{n}" for n in itertools.count(2))):
        if name not in taken:
            taken.add(name)
            yield name


def root_name(node: ast.AST) -> str:
    """Returns `a` for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def assigned_name(statement: ast.AST) -> str:
    match statement:
        case ast.Assign([ast.Name(name)]):
            return name
    return ""
