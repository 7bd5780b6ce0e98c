"""Which names a piece of code binds and reads in the scope that holds it."""

import ast
import copy
from collections.abc import Iterator, Mapping
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def bound_names(*nodes: ast.AST) -> set[str]:
    names = set()
    for node in (inner for outer in nodes for inner in own_nodes(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def local_names(function: Function) -> set[str]:
    body = function.body if isinstance(function.body, list) else [function.body]
    nodes = [node for statement in body for node in own_nodes(statement)]
    outer = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return (bound_names(*body) | set(parameters(function))) - outer


def parameters(function: Function) -> list[str]:
    spec = function.args
    every = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
    return [parameter.arg for parameter in every if parameter]


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and its descendants, but not those in a scope of their own."""
    yield node
    for child in _split(node)[0]:
        yield from own_nodes(child)


def free_names(
    node: ast.AST, hidden: frozenset[str] = frozenset(), later: bool = False
) -> Iterator[tuple[ast.Name, bool]]:
    """Each mention of a name of the enclosing scope, and whether it waits for a function to be called."""
    if isinstance(node, ast.Name) and node.id not in hidden:
        yield node, later
    here, inside = _split(node)
    for child in here:
        yield from free_names(child, hidden, later)
    if isinstance(node, Function):
        hidden, later = hidden | local_names(node), True
    elif isinstance(node, Comprehension):
        hidden |= bound_names(*(loop.target for loop in node.generators))
    seen: set[str] = set()
    for child in inside:
        for name, waits in free_names(child, hidden, later):
            # A class's own names are not visible in its methods.
            in_class = isinstance(node, ast.ClassDef) and waits == later
            if not (in_class and (name.id in seen or not isinstance(name.ctx, ast.Load))):
                yield name, waits
        seen |= bound_names(child)


def mentioned(node: ast.AST) -> set[str]:
    return {name.id for name, _ in free_names(node)}


def renamed(node: N, new_names: Mapping[str, str]) -> N:
    """A copy in which names of the enclosing scope are changed."""
    node = copy.deepcopy(node)
    for name, _ in list(free_names(node)):
        name.id = new_names.get(name.id, name.id)
    for inner in own_nodes(node):
        if isinstance(inner, Definition):
            inner.name = new_names.get(inner.name, inner.name)
    for inner in ast.walk(node):
        if isinstance(inner, Function):
            # A declaration follows the mentions that it governs.
            used = {name.id for name in ast.walk(inner) if isinstance(name, ast.Name)}
            for line in ast.walk(inner):
                if isinstance(line, ast.Global | ast.Nonlocal):
                    line.names = [new_names[n] if new_names.get(n) in used else n for n in line.names]
    return node


def root_name(node: ast.AST) -> str | None:
    """`a`, for `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def calls_in(node: ast.AST) -> Iterator[ast.Call]:
    return (inner for inner in ast.walk(node) if isinstance(inner, ast.Call))


def method_name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else ""


def _split(node: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
    """The children that run in the node's scope, and those that run in one of its own."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, Comprehension):
        first = node.generators[0]
        rest = [child for child in children if child is not first]
        return [first.iter], [first.target, *first.ifs, *rest]
    if isinstance(node, Definition | ast.Lambda):
        body: list[ast.AST] = [*node.body] if isinstance(node.body, list) else [node.body]
        return [child for child in children if child not in body], body
    return children, []
