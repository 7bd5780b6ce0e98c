"""The passes of `shrink` that put a part of an expression in place of the whole, or leave a part out."""

import ast
from collections.abc import Iterator

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.trees import Edit, Import, parents, preorder, root_name
from torchcase.syntax.scopes import bound_names


def operands(draft: Draft) -> Iterator[Edit]:
    above, modules = parents(draft.tree), imported_names(draft.tree)
    for node in preorder(draft.tree):
        if is_value(node, above) and not _holds_arguments(above[node], draft):
            yield from ({node: part} for part in _operands(node, modules))


def items(draft: Draft) -> Iterator[Edit]:
    above = parents(draft.tree)
    for node in preorder(draft.tree):
        match node:
            case ast.Tuple(members) if getattr(above[node], "slice", None) is node:
                yield from ({node: one} for one in members)
            case ast.List(members, ast.Load()) | ast.Tuple(members, ast.Load()) if len(members) > 1:
                if len(members) > 3:
                    yield dict.fromkeys(members[2:], ())
                    yield dict.fromkeys(members[:-2], ())
                yield from ({one: ()} for one in reversed(members))
            case ast.Dict(keys, values) if all(keys):
                yield from ({key: (), value: ()} for key, value in zip(keys, values, strict=True))
            case ast.Call(_, arguments, keywords):
                # The default backend is the slowest, and has the most other faults.
                optional = (one for one in keywords if one.arg != "backend")
                yield from ({one: ()} for one in (*optional, *arguments[1:][-1:]))
            case ast.FunctionDef(decorator_list=decorators):
                yield from ({one: ()} for one in decorators if ast.unparse(one) != "staticmethod")
            case ast.ClassDef(_, bases, keywords, _, decorators):
                yield from ({one: ()} for one in (*bases, *keywords, *decorators))
            case ast.comprehension(ifs=conditions) | ast.With(items=[_, *conditions]):
                yield from ({one: ()} for one in conditions)
            case ast.Raise(ast.Call(callee) as error):
                yield {error: callee}


def imported_names(tree: ast.Module) -> set[str]:
    return bound_names(*(one for one in ast.walk(tree) if isinstance(one, Import)))


def is_value(node: ast.AST, above: dict[ast.AST, ast.AST]) -> bool:
    """Says whether any other expression could stand there."""
    outer = above.get(node)
    if not isinstance(node, ast.expr) or isinstance(node, ast.Starred | ast.Slice | ast.FormattedValue):
        return False
    is_called = isinstance(outer, ast.Call) and outer.func is node and not isinstance(node, ast.Call)
    is_fixed = isinstance(
        outer, ast.JoinedStr | ast.FormattedValue | ast.pattern | ast.ClassDef | ast.FunctionDef
    )
    has_slices = isinstance(node, ast.Tuple) and isinstance(outer, ast.Subscript) and outer.slice is node
    return isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not (
        is_called or is_fixed or has_slices
    )


def _holds_arguments(statement: ast.AST, draft: Draft) -> bool:
    match statement:
        case ast.Assign([ast.Name("args" | "calls")], ast.Tuple() | ast.List()):
            return statement in draft.tree.body and not draft.is_script
    return False


def _operands(node: ast.AST, modules: set[str]) -> list[ast.expr]:
    found: list[ast.expr] = []
    match node:
        case ast.Call(callee, arguments, keywords):
            is_method = isinstance(callee, ast.Attribute) and not _is_namespace(callee.value, modules)
            found = [callee.value] if isinstance(callee, ast.Attribute) and is_method else []
            found += [*arguments, *(one.value for one in keywords)]
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]) | ast.IfExp(_, left, right):
            found = [left, right]
        case ast.UnaryOp(_, inner) | ast.Subscript(inner) | ast.NamedExpr(_, inner):
            found = [inner]
        case ast.Attribute(inner) if not _is_namespace(inner, modules):
            found = [inner]
        case ast.BoolOp(_, members) | ast.Tuple(members) | ast.List(members) | ast.Dict(_, members):
            found = members
        case ast.JoinedStr():
            return [ast.Constant("")]
        case ast.ListComp(member, [first, *_]) | ast.GeneratorExp(member, [first, *_]):
            found = [member, first.iter]
        case ast.DictComp(_, member, [first, *_]):
            found = [member, first.iter]
    # A number is hardly ever what a tensor came to.
    return [
        one for one in found if not isinstance(one, ast.Starred | ast.Constant) or isinstance(node, ast.IfExp)
    ]


def _is_namespace(node: ast.expr, modules: set[str]) -> bool:
    is_path = not any(isinstance(one, ast.Call | ast.Subscript) for one in ast.walk(node))
    return ast.unparse(node) in ("self", "super()") or (is_path and root_name(node) in modules)
