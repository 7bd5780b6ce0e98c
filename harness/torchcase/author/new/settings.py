"""Moves what a script switches on before its first call into the header."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchcase.author.new import torch_api
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.steps import TracedStep

_CONFIG = re.compile(r"torch\._(dynamo|functorch|inductor)\.config\.(.+)")
# These ask for logs or choose the reporter's hardware and folders.
_DEBUG_CONFIG = re.compile(r"verbose.*|debug|log_.*|output_code|print_.*|trace\..*|repro_.*|.*_caches?")
_DEBUG_VARIABLE = re.compile(r"TORCH_LOGS.*|TORCH_TRACE|.*_(VERBOSE|DEBUG|DIR|VISIBLE_DEVICES)|.*_REPRO_.*")


@dataclass(frozen=True)
class ScriptSettings:
    config: dict[str, object]
    env: dict[str, str]
    grad: bool
    # What is left for the body.
    steps: tuple[TracedStep, ...]


def extract_settings(flow: DataFlow, steps: Sequence[TracedStep]) -> ScriptSettings:
    calls = [step for step in steps if step.kind == "call"]
    config: dict[str, object] = {}
    env: dict[str, str] = {}
    switches = [step for step in steps if _switches_grad(flow, step.value) is not None]
    early = [step for step in switches if step.index < calls[0].index and not step.within]
    rest = []
    for step in steps:
        setting = _setting(flow, step) if step.index < calls[0].index and not step.within else None
        if setting is None:
            rest.append(step)
        elif setting[0] == "env":
            env |= {} if _DEBUG_VARIABLE.fullmatch(setting[1]) else {setting[1]: str(setting[2])}
        elif not _DEBUG_CONFIG.fullmatch(setting[1]):
            config[f"{setting[0]}.{setting[1]}"] = setting[2]
    if early and early == switches:
        grad = bool(_switches_grad(flow, early[-1].value))
        return ScriptSettings(config, env, grad, tuple(step for step in rest if step not in early))
    blocks = [[header for header in call.within if _is_no_grad(flow, header)] for call in calls]
    if not all(blocks) or switches:
        return ScriptSettings(config, env, True, tuple(rest))
    # `grad = false` covers the calls and what runs between them, but not what runs on import.
    gone = {header for headers in blocks for header in headers}
    kept = (_outside(step, gone) if step.index >= calls[0].index or step.loops else step for step in rest)
    return ScriptSettings(config, env, False, tuple(kept))


def _setting(flow: DataFlow, step: TracedStep) -> tuple[str, str, object] | None:
    match step.node:
        case ast.Assign([ast.Attribute() as target], ast.Constant(bool() | int() | float() | str() as value)):
            found = _CONFIG.fullmatch(flow.path(target))
            return (found[1], found[2], value) if found else None
        case ast.Assign([ast.Subscript(owner, ast.Constant(str(name)))], ast.Constant(str(value))) | ast.Expr(
            ast.Call(ast.Attribute(owner, "setdefault"), [ast.Constant(str(name)), ast.Constant(str(value))])
        ) if flow.path(owner) == "os.environ":
            return "env", name, value
    return None


def _switches_grad(flow: DataFlow, node: ast.expr | None) -> bool | None:
    match node:
        case ast.Call(function, [ast.Constant(bool(on))]) if flow.path(function).endswith(
            ".set_grad_enabled"
        ):
            return on
    return None


def _is_no_grad(flow: DataFlow, header: TracedStep) -> bool:
    if not isinstance(header.node, ast.With):
        return False
    manager = header.node.items[0].context_expr
    is_plain = isinstance(manager, ast.Call) and flow.path(manager.func) in torch_api.NO_GRAD
    return is_plain or _switches_grad(flow, manager) is False


def _outside(step: TracedStep, headers: set[TracedStep]) -> TracedStep:
    return replace(step, within=tuple(header for header in step.within if header not in headers))
