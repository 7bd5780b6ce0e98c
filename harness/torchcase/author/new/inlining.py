"""Turns a call of the reporter's helper into statements, and finds tests that the script never calls."""

import ast
from collections.abc import Iterator, Sequence

from torchcase.author.new.blocks import Script
from torchcase.author.new.knowledge import Unknown
from torchcase.author.new.notes import Unconvertible
from torchcase.author.new.recorder import TraceRecorder
from torchcase.author.new.steps import assignment, name_of
from torchcase.author.scopes import bound_names, local_names, mentioned, own_nodes, parameters, renamed

_CONTEXTS = ("no_grad", "enable_grad", "inference_mode", "autocast", "patch", "set_grad_enabled")


def inlined(helper: ast.FunctionDef | ast.Lambda, call: ast.Call, recorder: TraceRecorder) -> list[ast.stmt]:
    """The body with names of its own, after assignments to its parameters."""
    body = helper.body if isinstance(helper.body, list) else [ast.Return(helper.body)]
    nodes = [node for statement in body for node in own_nodes(statement)]
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        raise Unconvertible(helper.lineno, "cannot follow a generator that compiles. Move its code out")
    imported = bound_names(*(node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)))
    # A test's `self` keeps its name, by which `self.assertEqual` is recognised.
    own = {name: recorder.fresh(name) for name in sorted(local_names(helper) - imported - {"self"})}
    statements = [renamed(statement, own) for statement in body]
    for decorator in reversed(getattr(helper, "decorator_list", [])):
        if isinstance(decorator, ast.Call) and recorder.path(decorator.func).endswith(_CONTEXTS):
            statements = [ast.With([ast.withitem(decorator)], statements, lineno=decorator.lineno)]
    given = _arguments(helper, call, recorder)
    return [*(assignment(own[name], value) for name, value in given.items() if name in own), *statements]


def _arguments(
    helper: ast.FunctionDef | ast.Lambda, call: ast.Call, recorder: TraceRecorder
) -> dict[str, ast.expr]:
    spec = helper.args
    positional = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    given = dict(zip(reversed(positional), reversed(spec.defaults), strict=False))
    given |= {key.arg: value for key, value in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if value}
    values: list[ast.expr] = []
    try:
        for value in call.args:
            if isinstance(value, ast.Starred) and len(values) < len(positional):
                if (items := recorder.known.elements(value.value)) is None:
                    raise Unknown
                values += items
            else:
                values.append(value)
        keywords = recorder.known.keywords(call)
    except Unknown:
        raise Unconvertible(recorder.line, "cannot tell what this call passes. Spell it out") from None
    named = {*positional, *(parameter.arg for parameter in spec.kwonlyargs)}
    given |= dict(zip(positional, values, strict=False))
    given |= {key: value for key, value in keywords.items() if key in named}
    if spec.vararg:
        given[spec.vararg.arg] = ast.Tuple(values[len(positional) :], ast.Load())
    if spec.kwarg:
        rest = {key: value for key, value in keywords.items() if key not in named}
        given[spec.kwarg.arg] = ast.Dict([ast.Constant(key) for key in rest], list(rest.values()))
    return given


def entry_points(block: Sequence[ast.stmt], script: Script, recorder: TraceRecorder) -> Iterator[ast.stmt]:
    """Calls of the functions and test methods that a test runner, or the reader, was meant to call."""
    used = {name for other in script.blocks for statement in other for name in mentioned(statement)}
    for statement in block:
        if isinstance(statement, ast.FunctionDef) and statement.name not in used:
            if recorder.drives(statement):
                yield from _invocation(statement)
        elif isinstance(statement, ast.ClassDef):
            for method in statement.body:
                if isinstance(method, ast.FunctionDef) and method.name.startswith("test"):
                    yield method
                    yield from _invocation(method)


def _invocation(function: ast.FunctionDef) -> Iterator[ast.stmt]:
    call = ast.Call(name_of(function.name), [], [])
    statement: ast.stmt = ast.Expr(call, lineno=function.lineno)
    given: dict[str, ast.expr] = {"self": ast.Constant(None), "device": ast.Constant("cuda")}
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(maker, [ast.Constant(str(text)), values]) if "parametrize" in ast.unparse(maker):
                names = text.replace(",", " ").split()
                given |= {name: name_of(name) for name in names}
                stores: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
                target = stores[0] if len(stores) == 1 else ast.Tuple(stores, ast.Store())
                statement = ast.For(target, values, [statement], [], lineno=function.lineno)
    names = parameters(function)
    call.keywords = [ast.keyword(name, given[name]) for name in names if name in given]
    if all(name in given for name in names[: len(function.args.args) - len(function.args.defaults)]):
        yield statement
