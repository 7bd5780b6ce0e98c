"""What a statement changes, apart from the names that it binds."""

import ast
import re
from collections.abc import Iterator

from torchcase.author.new import torch_api
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.steps import TracedStep
from torchcase.author.scopes import Definition, local_names, mentioned, method_name, own_nodes, root_name

_CHANGING_METHOD = re.compile(
    r"register_.*|.*[^_]_|__enter__|enter_context|append|extend|insert|pop|popitem|remove|clear|update|add"
    r"|setdefault|discard|sort|reverse|load_state_dict|appendleft|popleft"
)
_INERT_DECORATOR = re.compile(
    r"(dataclasses|functools|contextlib|pytest|unittest)\..*|staticmethod|.*parametrize"
    r"|torch\..*(grad|mode|autocast|disable|patch|script)"
)


def changed_by(step: TracedStep, flow: DataFlow) -> set[str] | None:
    """The names whose objects the step may change; None if it changes nothing."""
    if step.kind != "statement" or isinstance(step.node, ast.Assert):
        return None
    if isinstance(step.node, Definition):
        makers = (d.func if isinstance(d, ast.Call) else d for d in step.node.decorator_list)
        # Any other decorator may register it somewhere, as a kernel or a backend.
        return None if all(_INERT_DECORATOR.fullmatch(flow.path(maker)) for maker in makers) else set()
    changes = list(_changes(step.node, step, flow, set()))
    return set().union(*changes) if changes else None


def changed_in_place(node: ast.AST) -> ast.expr | None:
    """`a.b`, for `a.b.append(x)`, `a.b[0] = x` and `a.b += x`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value if _CHANGING_METHOD.fullmatch(node.func.attr) else None
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return node if isinstance(node, ast.Attribute) else node.value
    return None


def _changes(statement: ast.AST, at: TracedStep, flow: DataFlow, seen: set[ast.AST]) -> Iterator[set[str]]:
    for node in own_nodes(statement):
        if isinstance(node, ast.Break | ast.Continue) and statement is at.node:
            yield set()
        elif isinstance(node, ast.AugAssign):
            yield {root_name(node.target) or ""}
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            yield from _of_call(node.value, at, flow, seen)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.ListComp):
            if isinstance(node.value.elt, ast.Call) and any(
                True for _ in _of_call(node.value.elt, at, flow, seen)
            ):
                yield mentioned(node)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            if "seed" in method_name(node.value) or ".library." in flow.path(node.value.func):
                yield set()
            elif method_name(node.value) != "add" and (changed := changed_in_place(node.value)):
                yield {root_name(changed) or ""}
        elif not isinstance(node, ast.Call) and (changed := changed_in_place(node)):
            yield {root_name(changed) or ""}


def _of_call(call: ast.Call, at: TracedStep, flow: DataFlow, seen: set[ast.AST]) -> Iterator[set[str]]:
    if torch_api.only_reports(flow.path(call.func)) or method_name(call).startswith("print"):
        return
    handed = {root_name(value) or "" for value in (*call.args, *(k.value for k in call.keywords))}
    helper, _ = flow.definition(call.func, at)
    if isinstance(helper, ast.FunctionDef):
        if helper in seen:
            return
        own = local_names(helper)
        for statement in helper.body:
            if isinstance(statement, ast.Global):
                yield set()
            for names in _changes(statement, at, flow, seen | {helper}):
                yield (names - own) | (handed if names & own else set())
        return
    owner = root_name(call) or ""
    is_variable = any(isinstance(source.node, ast.Assign) for source in flow.sources(owner, at))
    yield {owner} if is_variable else {owner, *handed}
