"""Finds mistakes in a declared case with which it would still run, and test less than its author meant."""

from __future__ import annotations

import ast
import difflib
import inspect
from collections.abc import Iterator
from pathlib import Path

import torch

from ..errors import CaseError
from ..protocol.jobs import BODY_NAMES
from ..record.arguments import Arguments
from .program import Program

_OPTIONAL_NAMES = tuple(name for name in BODY_NAMES if name != "model")
# What other tools call them.
_SYNONYMS = {"inputs": "args", "example_inputs": "args", "loss_fn": "loss", "criterion": "loss"}


def refuse_misspelt_names(program: Program) -> None:
    """Refuses a case with an unused name such as `kwarg` or `loss_fn`, and without the right one."""
    meant = {name: _meant_by(name) for name in program.namespace if name not in BODY_NAMES}
    suspects = {
        name: right
        for name, right in meant.items()
        if right and right not in program.body and _could_be(right, program.namespace[name])
    }
    if not suspects:
        return
    nodes = list(_nodes(program))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for node in nodes:
        name = node.name if isinstance(node, ast.FunctionDef) else getattr(node, "id", "")
        if name in suspects and name not in used:
            raise CaseError(
                f"nothing uses `{name}`, so the case would run without it. "
                f"Rename it `{suspects[name]}`, or remove it.",
                line=getattr(node, "lineno", 0),
            )


def loss_is_idle(program: Program) -> bool:
    """Says if `loss` has no `return` and no backward pass. An explicit `return None` is taken as meant."""
    loss = program.body.get("loss")
    if not (inspect.isfunction(loss) and loss.__globals__ is program.namespace):
        return False
    return "backward" not in loss.__code__.co_names and any(
        not any(isinstance(inner, (ast.Return, ast.Raise)) for inner in ast.walk(node))
        for node in _nodes(program)
        if isinstance(node, ast.FunctionDef) and node.name == loss.__name__
    )


def signature_error(program: Program, arguments: Arguments) -> str:
    """Says why the arguments do not fit the model's signature, or returns an empty string."""
    model = program.model
    try:
        signature = inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model)
    except (TypeError, ValueError):  # Built into torch.
        return ""
    try:
        signature.bind(*arguments.args, **arguments.kwargs)
    except TypeError as error:
        return f"model({', '.join(signature.parameters)}): {error}"
    return ""


def _nodes(program: Program) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(Path(program.namespace["__file__"]).read_bytes()))


def _could_be(body_name: str, value: object) -> bool:
    """Says whether the value suits that name. An empty list `losses` is no misspelt `loss`."""
    if body_name in ("loss", "observe"):
        return callable(value)
    return body_name == "dynamic_shapes" or not isinstance(value, (str, int, float, type(None)))


def _meant_by(name: str) -> str:
    close = difflib.get_close_matches(name.lower(), _OPTIONAL_NAMES, n=1, cutoff=0.75)
    return _SYNONYMS.get(name, next(iter(close), ""))
