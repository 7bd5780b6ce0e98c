"""Finds the places that call a function of a draft, so that a pass can add or drop a parameter."""

import ast
from dataclasses import dataclass

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.trees import Edit, Insertion, assigned_name, preorder
from torchcase.syntax.parsing import bare_module


@dataclass(frozen=True)
class Caller:
    """A call, or a tuple that the harness or export makes one with."""

    node: ast.Call | ast.Tuple

    @property
    def arguments(self) -> list[ast.expr]:
        return self.node.args if isinstance(self.node, ast.Call) else self.node.elts

    def given(self, position: int, name: str) -> list[ast.AST]:
        keywords = self.node.keywords if isinstance(self.node, ast.Call) else []
        return [*self.arguments[position : position + 1], *(one for one in keywords if one.arg == name)]

    def with_first(self, value: ast.expr) -> Edit:
        field = "args" if isinstance(self.node, ast.Call) else "elts"
        return {Insertion(self.node, field, next(iter(self.arguments), None)): value}


def own_parameters(function: ast.FunctionDef, owner: ast.AST) -> list[ast.arg]:
    """Returns the positional parameters, without `self` or an autograd function's `ctx`."""
    return function.args.args[isinstance(owner, ast.ClassDef) :]


def callers(draft: Draft, function: ast.FunctionDef, owner: ast.AST) -> list[Caller]:
    kind = owner.name if isinstance(owner, ast.ClassDef) else ""
    is_instance = bool(kind) and function.name in ("forward", "__call__")
    names = {kind} if function.name == "__init__" else set() if is_instance else {function.name}

    def is_it(node: ast.expr) -> bool:
        match bare_module(node):
            case ast.Attribute(ast.Name(name), "apply"):
                return is_instance and name == kind
            case ast.Name(name) | ast.Attribute(attr=name):
                return name in names
            case ast.Call(ast.Attribute(attr="compile"), [first, *_]):
                return is_it(first)
            case ast.Call(ast.Name(name)):
                return is_instance and name == kind
        return False

    nodes = list(preorder(draft.tree))
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name) | ast.Attribute(attr=name)], value) if is_it(value):
                names.add(name)
    found = _declared(draft) if "model" in names and not draft.is_script else []
    for node in nodes:
        match node:
            case ast.Call(callee) if is_it(callee):
                found.append(Caller(node))
            case ast.Call(
                ast.Attribute(attr="export") | ast.Name("export"), [first, ast.Tuple() as given, *_]
            ):
                found += [Caller(given)] if is_it(first) else []
    return found


def _declared(draft: Draft) -> list[Caller]:
    tuples: list[ast.expr | None] = []
    for statement in draft.tree.body:
        match statement:
            case ast.Assign(value=value) if assigned_name(statement) == "args":
                tuples.append(value)
            case ast.Assign(value=ast.List(members)) if assigned_name(statement) == "calls":
                tuples += members
            case ast.FunctionDef("calls"):
                tuples += [one.value for one in preorder(statement) if isinstance(one, ast.Yield)]
    return [Caller(one) for one in tuples if isinstance(one, ast.Tuple)]


def with_first_parameter(function: ast.FunctionDef, owner: ast.AST, name: str) -> Edit:
    return {
        Insertion(function.args, "args", next(iter(own_parameters(function, owner)), None)): ast.arg(name)
    }
