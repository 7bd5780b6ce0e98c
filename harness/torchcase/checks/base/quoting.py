"""Quotes the worker's own functions for a `repro` script, so that the script observes as the cell did.

The worker's files import torch, so they are parsed and never imported.
"""

import ast
from importlib.resources import files


def quoted_function(file: str, name: str) -> tuple[str, ...]:
    """Returns the lines that define this function of `worker/record/FILE`, and those that it calls."""
    return _definitions(_parse(file), ast.Name(name))


def quoted_entry(file: str, key: str) -> tuple[tuple[str, ...], str] | None:
    """Returns the expression of a dict's entry `key: lambda: ...`, after the definitions that it needs."""
    module = _parse(file)
    for table in (node for node in ast.walk(module) if isinstance(node, ast.Dict)):
        for name, value in zip(table.keys, table.values, strict=True):
            if isinstance(name, ast.Constant) and name.value == key and isinstance(value, ast.Lambda):
                return _definitions(module, value.body), ast.unparse(value.body)
    return None


def _parse(file: str) -> ast.Module:
    return ast.parse(files("torchcase.worker").joinpath("record", file).read_bytes())


def _definitions(module: ast.Module, user: ast.AST) -> tuple[str, ...]:
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    needed: list[ast.FunctionDef] = []
    pending = [user]
    while pending:
        for node in ast.walk(pending.pop()):
            if isinstance(node, ast.Name) and node.id in functions:
                needed.insert(0, functions.pop(node.id))
                pending.append(needed[0])
    return tuple(line for function in needed for line in (*_untyped(function).splitlines(), ""))


def _untyped(function: ast.FunctionDef) -> str:
    function.returns = None
    for parameter in function.args.args:
        parameter.annotation = None
    return ast.unparse(function)
