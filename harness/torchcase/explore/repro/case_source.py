"""Reads a case's source for `repro`, and what its syntax tree says about how to call its model."""

import ast
import re
from dataclasses import dataclass

from torchcase.case.declaration import Case
from torchcase.case.header import read_source
from torchcase.modes.mode import literal
from torchcase.syntax.parsing import bare_module, parse, top_packages
from torchcase.syntax.scopes import bound_names
from torchcase.worker.protocol.jobs import BODY_NAMES
from torchcase_reports.errors import UserError

_IS_MAIN = "__name__ == '__main__'"
_WITH_OWN_GLOBALS = """\
# What it returns replaces globals that it may go on using.
build = type(build)(build.__code__, dict(globals()), None, build.__defaults__, build.__closure__)
"""
_REDUCES = re.compile(r"\.(sum|mean)\(\)$")


@dataclass(frozen=True)
class CaseSource:
    """A case's code, and what can be known about it without running it."""

    # As written, less the title, the header and what must stand first in a file.
    source: str
    future_imports: tuple[str, ...]
    names: frozenset[str]
    # Imported packages that torch does not bring.
    packages: frozenset[str]
    # The positional parameters of `def model`; None if it is made another way.
    parameters: tuple[str, ...] | None
    is_module: bool
    has_scalar_loss: bool
    calls_is_function: bool
    # Whether every item of `calls` is plainly a tuple.
    calls_are_positional: bool


def read_program(case: Case) -> CaseSource:
    text = read_source(case.path, case.name)
    try:
        module = parse(text)
    except SyntaxError as error:
        raise UserError(f"{case.name}:{error.lineno}: this Python cannot parse it: {error.msg}.") from None
    futures = [line for line in module.body if getattr(line, "module", "") == "__future__"]
    # A cell imports a declared case, so its main block never runs.
    mains = [line for line in module.body if isinstance(line, ast.If) and ast.unparse(line.test) == _IS_MAIN]
    mains = [] if case.header.script else mains
    title = module.body[:1] if ast.get_docstring(module) is not None else []
    gone = {n for node in (*title, *futures, *mains) for n in range(node.lineno, (node.end_lineno or 0) + 1)}
    if header := case.header_lines:
        gone.update(range(min(header) - 1, max(header) + 2))
    nodes = [*ast.walk(module), ast.Import([ast.alias(name) for name in case.header.preload])]
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    last = {name: line for line in module.body for name in bound_names(line)}
    built = _built_names(last["build"], module) if case.header.params and "build" in last else {}
    replaced = built.keys() & last.keys()
    last |= built
    model, calls = last.get("model"), last.get("calls")
    is_plain = isinstance(model, ast.FunctionDef) and not model.args.vararg
    source = "\n".join(line for n, line in enumerate(text.split("\n"), 1) if n not in gone).strip("\n")
    if case.header.params:
        keywords = ", ".join(f"{name}={literal(value)}" for name, value in case.combination.values.items())
        source += f"\n\n\n{_WITH_OWN_GLOBALS if replaced else ''}globals().update(build({keywords}))"
    return CaseSource(
        source=source,
        future_imports=tuple(map(ast.unparse, futures)),
        names=frozenset({*last, *declared}),
        packages=frozenset(
            p for n in nodes if isinstance(n, ast.Import | ast.ImportFrom) for p in top_packages(n)
        ),
        parameters=_positional(model) if isinstance(model, ast.FunctionDef) and is_plain else None,
        has_scalar_loss="loss" in last and _always_reduces(last["loss"]),
        is_module=_makes_a_module(model, last),
        calls_is_function=isinstance(calls, ast.FunctionDef),
        calls_are_positional=calls is not None and _yields_tuples(calls),
    )


def _built_names(build: ast.stmt, module: ast.Module) -> dict[str, ast.stmt]:
    """Returns the keys that `build` gives its dict, each with the statement that makes its value."""
    values: dict[object, ast.expr] = {}
    called = {node.id for node in ast.walk(build) if isinstance(node, ast.Name)}
    helpers = [line for line in module.body if isinstance(line, ast.FunctionDef) and line.name in called]
    for node in (node for function in (*helpers, build) for node in ast.walk(function)):
        match node:
            case ast.Dict(keys, items):
                pairs = zip(keys, items, strict=True)
                values |= {key.value: item for key, item in pairs if isinstance(key, ast.Constant)}
            case ast.Call(ast.Name("dict") | ast.Attribute(attr="update"), _, keywords):
                values |= {keyword.arg: keyword.value for keyword in keywords}
            case ast.Assign([ast.Subscript(slice=ast.Constant(key))], value):
                values[key] = value
    local = {name: line for line in getattr(build, "body", ()) for name in bound_names(line)}
    return {
        name: local.get(ast.unparse(values[name])) or ast.Assign([ast.Name(name)], values[name], lineno=0)
        for name in BODY_NAMES
        if name in values
    }


def _always_reduces(loss: ast.stmt) -> bool:
    has_branches = any(isinstance(node, ast.If | ast.IfExp | ast.Match | ast.Try) for node in ast.walk(loss))
    return not has_branches and bool(_REDUCES.search(ast.unparse(loss)))


def _makes_a_module(model: ast.stmt | None, last: dict[str, ast.stmt]) -> bool:
    """Says whether the statement plainly makes an `nn.Module`. False where only running it would tell."""
    made = bare_module(model.value) if isinstance(model, ast.Assign) else None
    if not isinstance(made, ast.Call):
        return False
    kind = last.get(ast.unparse(made.func))
    makers = kind.bases if isinstance(kind, ast.ClassDef) else [made.func]
    return any(re.search(r"\bnn\.[A-Z]", ast.unparse(maker)) for maker in makers)


def _positional(function: ast.FunctionDef) -> tuple[str, ...]:
    return tuple(parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args))


def _yields_tuples(calls: ast.stmt) -> bool:
    items: list[ast.AST | None]
    match calls:
        case ast.Assign(value=ast.List(listed) | ast.Tuple(listed)):
            items = [*listed]
        case ast.Assign(value=ast.ListComp(item)):
            items = [item]
        case _:
            items = [node.value for node in ast.walk(calls) if isinstance(node, ast.Yield | ast.YieldFrom)]
    delegates = any(isinstance(node, ast.YieldFrom) for node in ast.walk(calls))
    return bool(items) and not delegates and all(isinstance(item, ast.Tuple) for item in items)
