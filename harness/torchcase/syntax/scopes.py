"""Works out which names a piece of Python code binds and reads in the scope that holds it."""

import ast
from collections.abc import Iterator

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Named = Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar


def bound_names(*nodes: ast.AST) -> set[str]:
    names = set()
    for node in own_nodes(*nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, _Named) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def parameters(function: Function) -> list[str]:
    spec = function.args
    every = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
    return [parameter.arg for parameter in every if parameter]


def own_nodes(*nodes: ast.AST) -> Iterator[ast.AST]:
    """Yields the nodes and their descendants, but not those in a nested scope."""
    pending = [*reversed(nodes)]
    while pending:
        yield (node := pending.pop())
        pending += reversed(_split(node)[0])


def free_names(
    node: ast.AST, hidden: frozenset[str] = frozenset(), in_class: frozenset[str] = frozenset()
) -> Iterator[ast.Name]:
    """Yields each mention of a name of the enclosing scope.

    `hidden` are the names that nested functions bind. `in_class` are a class's own, which its methods do not
    see.
    """
    if isinstance(node, ast.Name):
        if node.id not in hidden and node.id not in in_class:
            yield node
        return
    here, inside = _split(node)
    for child in here:
        yield from free_names(child, hidden, in_class)
    if not inside:
        return
    own = frozenset(bound_names(*inside))
    if isinstance(node, ast.ClassDef):
        in_class = own
    else:
        given = parameters(node) if isinstance(node, Function) else ()
        hidden, in_class = hidden.union(own, given), frozenset()
    for child in inside:
        yield from free_names(child, hidden, in_class)


def _split(node: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
    """Splits the children into those that run in the node's scope and those that run in a nested one."""
    if isinstance(node, (ast.Name, ast.Constant)):
        return [], []
    if isinstance(node, ast.Attribute):
        return [node.value], []
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, Comprehension):
        first = node.generators[0]
        rest = [child for child in children if child is not first]
        return [first.iter], [first.target, *first.ifs, *rest]
    if isinstance(node, (Definition, ast.Lambda)):
        body: list[ast.AST] = [*node.body] if isinstance(node.body, list) else [node.body]
        in_body = set(body)
        return [child for child in children if child not in in_body], body
    return children, []
