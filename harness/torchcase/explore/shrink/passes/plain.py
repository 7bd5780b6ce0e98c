"""The passes of `shrink` that remove what is there for the reader or the harness, and does nothing."""

import ast
from collections.abc import Iterator
from typing import Any

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.passes import in_chunks
from torchcase.explore.shrink.trees import Edit, assignment, blocks, expression, functions
from torchcase.explore.shrink.unused import unused
from torchcase.modes.mode import literal
from torchcase.syntax.scopes import parameters


def without_title(tree: ast.Module) -> Edit:
    return {tree.body[0]: ()} if ast.get_docstring(tree) is not None else {}


def without_annotations(tree: ast.Module) -> Edit:
    """Removes docstrings and annotations, but for those that a custom op or a dataclass needs."""
    edit: dict[ast.AST, Any] = {}
    for owner, block in blocks(tree):
        for statement in block:
            match statement:
                case ast.Expr(ast.Constant()):
                    edit[statement] = ()
                case ast.AnnAssign(target, _, value) if not isinstance(owner, ast.ClassDef):
                    edit[statement] = ast.Assign([target], value, lineno=0) if value else ()
                case ast.AnnAssign(_, annotation) if "ClassVar" not in ast.unparse(annotation):
                    edit[annotation] = expression("object")
                case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), _, otherwise):
                    edit[statement] = otherwise
    for function in functions(tree):
        if not any(word in ast.unparse(one) for one in function.decorator_list for word in ("_op", "jit")):
            annotations = [one.annotation for one in ast.walk(function.args) if isinstance(one, ast.arg)]
            edit.update(dict.fromkeys(filter(None, (*annotations, function.returns)), ()))
    return edit


def annotations_and_docstrings(draft: Draft) -> Iterator[Edit]:
    yield without_annotations(draft.tree)


def leftovers(draft: Draft) -> Iterator[Edit]:
    found = unused(draft.tree, draft.roots, with_assignments=True)
    return in_chunks([{node: ()} for node in ast.walk(draft.tree) if node in found])


def without_build(draft: Draft) -> Iterator[Draft]:
    """Moves the body of `build` to the top level, under the one value that each parameter has."""
    values = {name: expression(literal(value)) for name, (value,) in draft.keys.get("params", {}).items()}
    for n, statement in enumerate(draft.tree.body):
        match statement:
            case ast.FunctionDef("build", _, [*steps, ast.Return(result)]) if names := _returned(result):
                given = [assignment(name, values[name]) for name in parameters(statement) if name in values]
                made = [
                    assignment(name, value) for name, value in names.items() if ast.unparse(value) != name
                ]
                body = [*draft.tree.body[:n], *draft.tree.body[n + 1 :], *given, *steps, *made]
                yield Draft.of(body, draft.with_keys(params=None).keys, draft.mode)


def _returned(node: ast.expr | None) -> dict[str, ast.expr]:
    match node:
        case ast.Dict(keys, values):
            return {
                str(key.value): one
                for key, one in zip(keys, values, strict=True)
                if isinstance(key, ast.Constant)
            }
        case ast.Call(ast.Name("dict"), [], keywords):
            return {one.arg: one.value for one in keywords if one.arg}
    return {}
