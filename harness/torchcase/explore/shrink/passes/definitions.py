"""The passes of `shrink` that remove functions, classes, parameters and variables, by inlining them."""

import ast
from collections.abc import Iterator
from typing import Any

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.passes.callers import callers, own_parameters, with_first_parameter
from torchcase.explore.shrink.trees import (
    Edit,
    Insertion,
    all_names,
    assigned_name,
    assignment,
    blocks,
    changed,
    edited,
    functions,
    name_node,
    names_read,
    parents,
    preorder,
    unused_names,
)
from torchcase.syntax.parsing import bare_module
from torchcase.syntax.scopes import Function, bound_names, free_names, own_nodes, parameters

_LINE_LENGTH = 88


def idle_parameters(draft: Draft) -> Iterator[Edit]:
    above = parents(draft.tree)
    for function in functions(draft.tree):
        spec, read = function.args, names_read(*function.body)
        defaults = dict(zip(reversed(spec.args), reversed(spec.defaults), strict=False))
        found = callers(draft, function, above[function])
        for n, parameter in enumerate(own_parameters(function, above[function])):
            given = [one for caller in found for one in caller.given(n, parameter.arg)]
            gone = dict.fromkeys(filter(None, (parameter, defaults.get(parameter), *given)), ())
            if parameter.arg not in read:
                yield gone
            elif parameter in defaults and not given:
                yield {**gone, **dict.fromkeys(_mentions(parameter.arg, function.body), defaults[parameter])}
        yield from ({one: ()} for one in (spec.vararg, spec.kwarg) if one and one.arg not in read)
        for parameter, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True):
            yield from [{parameter: (), default: ()}] if default and parameter.arg not in read else []


def inlined_variables(draft: Draft) -> Iterator[Edit]:
    for owner, block in blocks(draft.tree):
        for n, statement in enumerate(block):
            name = assigned_name(statement)
            if not name or not isinstance(statement, ast.Assign) or isinstance(owner, ast.ClassDef):
                continue
            end = next((k for k in range(n + 1, len(block)) if name in bound_names(block[k])), len(block))
            is_exported = owner is draft.tree and name in draft.roots and end == len(block)
            users = [
                *block[n + 1 : end + 1],
                *(one for one in block[:n] if isinstance(one, Function | ast.ClassDef)),
            ]
            mentions = _mentions(name, users)
            is_cheap = isinstance(statement.value, ast.Name | ast.Constant)
            if not is_exported and (
                is_cheap or (len(mentions) == 1 and _fits(statement, mentions[0], users))
            ):
                yield {statement: (), **dict.fromkeys(mentions, statement.value)}


def inlined_calls(draft: Draft) -> Iterator[Edit]:
    above, taken = parents(draft.tree), all_names(draft.tree)
    for function in functions(draft.tree):
        owner = above[function]
        exits = [one for one in own_nodes(*function.body) if isinstance(one, ast.Return | ast.Yield)]
        leaves_early = exits not in ([], function.body[-1:])
        if leaves_early or function.decorator_list or function.name.endswith("__"):
            continue
        calls = [one for one in preorder(draft.tree) if _calls(one, function, owner)]
        edits = [_inlined(function, owner, call, above, taken) for call in calls]
        if edits and all(edits):
            yield {key: one for edit in edits for key, one in edit.items()}


def classes_as_functions(draft: Draft) -> Iterator[Edit]:
    """Turns a class whose `forward` makes no use of `self` into a function."""
    taken = all_names(draft.tree)
    for kind in (one for one in ast.walk(draft.tree) if isinstance(one, ast.ClassDef)):
        for method in (
            one for one in kind.body if isinstance(one, ast.FunctionDef) and one.name != "__init__"
        ):
            if not method.args.args or method.args.args[0].arg in names_read(*method.body):
                continue
            name = next(unused_names([kind.name.lower()], taken))
            function = changed(method, name=name, args=changed(method.args, args=method.args.args[1:]))
            if method.name in ("forward", "__call__"):
                yield {
                    kind: function,
                    **{one: name_node(name) for one in preorder(draft.tree) if _makes(one, kind)},
                }
            else:
                uses = [one for one in ast.walk(draft.tree) if getattr(one, "attr", "") == method.name]
                yield {method: (), kind: [function, kind], **{one: name_node(name) for one in uses}}


def function_as_model(draft: Draft) -> Iterator[Edit]:
    for statement in [] if draft.is_script else draft.tree.body:
        match statement:
            case ast.Assign([ast.Name("model")], ast.Name(name)):
                for function in (one for one in functions(draft.tree) if one.name == name):
                    renamed = {one: name_node("model") for one in _mentions(name, draft.tree.body)}
                    yield {**renamed, statement: (), function: changed(function, name="model")}


def globals_as_arguments(draft: Draft) -> Iterator[Edit]:
    above = parents(draft.tree)
    for statement in draft.tree.body:
        name = assigned_name(statement)
        if not isinstance(statement, ast.Assign) or not name or name in draft.roots:
            continue
        for function in (one for one in functions(draft.tree) if name in names_read(one)):
            found = callers(draft, function, above[function])
            given = {key: one for caller in found for key, one in caller.with_first(statement.value).items()}
            if len(found) == 1 and "nn." not in ast.unparse(statement.value):
                yield {statement: (), **with_first_parameter(function, above[function], name), **given}


def _mentions(name: str, block: list[ast.stmt]) -> list[ast.Name]:
    return [
        one for top in block for one in free_names(top) if one.id == name and isinstance(one.ctx, ast.Load)
    ]


def _fits(statement: ast.Assign, mention: ast.Name, users: list[ast.stmt]) -> bool:
    """Says whether it fits on a line. One that has to be broken again saves nothing."""
    holders = [
        one
        for top in users
        for one in ast.walk(top)
        if isinstance(one, ast.stmt) and mention in ast.walk(one)
    ]
    return len(ast.unparse(holders[-1]).splitlines()[0]) + len(ast.unparse(statement.value)) < _LINE_LENGTH


def _makes(node: ast.AST, kind: ast.ClassDef) -> bool:
    made = bare_module(node) if isinstance(node, ast.Call) else None
    return isinstance(made, ast.Call) and ast.unparse(made.func) == kind.name


def _calls(node: ast.AST, function: ast.FunctionDef, owner: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(attr=name)):
            return isinstance(owner, ast.ClassDef) and name == function.name
        case ast.Call(ast.Name(name)):
            return not isinstance(owner, ast.ClassDef) and name == function.name
    return False


def _inlined(
    function: ast.FunctionDef, owner: ast.AST, call: ast.AST, above: dict[ast.AST, ast.AST], taken: set[str]
) -> Edit:
    assert isinstance(call, ast.Call)
    spec = function.args
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    given = dict(zip((one.arg for one in reversed(spec.args)), reversed(spec.defaults), strict=False))
    given |= {
        one.arg: default for one, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if default
    }
    given |= zip((one.arg for one in spec.args), (*receiver, *call.args), strict=False)
    given |= {one.arg: one.value for one in call.keywords if one.arg}
    if given.keys() != set(parameters(function)) or any(isinstance(one, ast.Starred) for one in call.args):
        return {}
    statement, scope = call, above[call]
    while not isinstance(statement, ast.stmt):
        statement = above[statement]  # type: ignore[assignment]
    while not isinstance(scope, Function | ast.Module):
        scope = above[scope]
    assigned = bound_names(*function.body)
    in_use = bound_names(*ast.iter_child_nodes(scope)) | set(
        parameters(scope) if isinstance(scope, Function) else ()
    )
    new = {
        name: next(unused_names([name], taken)) if name in in_use else name
        for name in sorted({*assigned, *given})
    }
    direct = {
        name: one
        for name, one in given.items()
        if name not in assigned and isinstance(one, ast.Name | ast.Constant)
    }
    renaming: dict[ast.AST, Any] = {
        one: direct.get(one.id) or changed(one, id=new[one.id])
        for top in function.body
        for one in free_names(top)
        if one.id in new
    }
    *steps, last = edited(ast.Module(function.body, []), renaming).body
    result = last.value if isinstance(last, ast.Return) else None
    steps = [*(assignment(new[name], one) for name, one in given.items() if name not in direct), *steps]
    steps += [] if isinstance(last, ast.Return) else [last]
    if above[call] is statement and isinstance(statement, ast.Expr) and not result:
        return {statement: steps}
    field = next(
        name
        for name, value in ast.iter_fields(above[statement])
        if isinstance(value, list) and statement in value
    )
    return {call: result or ast.Constant(None), Insertion(above[statement], field, statement): steps}
