"""The passes of `shrink` that remove statements, and the blocks around them."""

import ast
from collections.abc import Iterator

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.passes import in_chunks
from torchcase.explore.shrink.trees import Edit, Import, assignment, blocks, changed, expression, functions
from torchcase.syntax.scopes import Definition, bound_names

# The next sweep looks closer.
_TRIES_IN_ONE = 12


def early_returns(draft: Draft) -> Iterator[Edit]:
    """Ends a function at one of its statements, earliest first, and returns what that one made."""
    for function in functions(draft.tree):
        if function.name != "__init__" and isinstance(function.body[-1], ast.Return):
            stride = len(function.body) // _TRIES_IN_ONE + 1
            for n, statement in list(enumerate(function.body[:-1]))[stride - 1 :: stride]:
                if isinstance(statement, ast.Assign | ast.AugAssign) and (
                    names := sorted(bound_names(statement))
                ):
                    result = ast.Return(expression(", ".join(names)))
                    yield {**dict.fromkeys(function.body[n + 1 : -1], ()), function.body[-1]: result}


def single_calls(draft: Draft) -> Iterator[Edit]:
    for statement in draft.tree.body:
        match statement:
            case ast.Assign([ast.Name("calls")], ast.List([*calls])) if calls:
                ends = (one for one in (calls[0], calls[-1]) if isinstance(one, ast.Tuple))
                yield from ({statement: assignment("args", one)} for one in ends)


def deletions(draft: Draft) -> Iterator[Edit]:
    """Deletes statements from the end, since what comes later is what needs the rest."""
    for owner, block in blocks(draft.tree):
        # An import or a definition goes by itself with its last use.
        kinds = Import if isinstance(owner, ast.ClassDef) else Import | Definition
        whole = [
            one for one in reversed(block) if not isinstance(one, kinds) or not _is_called_for(one, draft)
        ]
        yield from in_chunks([{one: ()} for one in whole if not isinstance(one, ast.Pass)])
        yield from ({one: ()} for one in block if isinstance(one, ast.Pass) and len(block) > 1)


def _is_called_for(statement: ast.stmt, draft: Draft) -> bool:
    names = bound_names(statement) - set(draft.roots)
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(draft.tree))


def unwrappings(draft: Draft) -> Iterator[Edit]:
    for node in ast.walk(draft.tree):
        match node:
            case ast.If(_, body, otherwise):
                yield {node: body}
                yield {node: otherwise}
            case ast.For(target, items, body):
                yield {node: body}
                for item in _single_items(items):
                    yield {node: [ast.Assign([target], item, lineno=0), *body]}
            case ast.While(body=body) | ast.With(body=body):
                yield {node: body}
            case ast.Try(body, _, otherwise, final):
                yield {node: [*body, *otherwise, *final]}
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                for n in range(len(targets)):
                    yield _without_pair(node, targets, values, n)
            case ast.Assign([ast.Tuple(targets) as several]):
                yield from ({several: one} for one in targets if isinstance(one, ast.Name))
            case ast.Assign(_, ast.Call() as value) | ast.Return(ast.Call() as value):
                yield {node: ast.Expr(value)}
            case ast.AugAssign(ast.Name(name), _, value):
                yield {node: assignment(name, value)}


def _single_items(items: ast.expr) -> list[ast.expr]:
    match items:
        case ast.Call(ast.Name("range")):
            return [ast.Constant(0)]
        case ast.List(members) | ast.Tuple(members):
            return members
    return [ast.Subscript(items, ast.Constant(0), ast.Load())]


def _without_pair(node: ast.Assign, targets: list[ast.expr], values: list[ast.expr], n: int) -> Edit:
    if len(targets) == 2:
        return {node: changed(node, targets=[targets[1 - n]], value=values[1 - n])}
    return {targets[n]: (), values[n]: ()}
