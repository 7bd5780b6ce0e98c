"""Resolves the names in a piece of Python, and finds its sites: its calls of `torch.compile` or export."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

from torchcase.syntax.parsing import top_packages
from torchcase.syntax.scopes import Definition, bound_names, free_names

N = TypeVar("N", bound=ast.AST)
Import = ast.Import | ast.ImportFrom
_PROVIDED = {*dir(builtins), "__file__", "__builtins__", "__class__", "__annotations__"} - {"_"}
# What reporters mean by these, where they leave the import out.
_ASSUMED = {
    "export": "torch.export.export",
    "export_for_training": "torch.export.export_for_training",
    "dynamo": "torch._dynamo",
    "torchdynamo": "torch._dynamo",
}
_SITE = re.compile(
    r"torch\.(compiler\.)?compile|torch\._dynamo(\.eval_frame)?\.(optimize(_assert)?|explain|export)"
    r"|torch\._?export(\.\w+)?\.(_?export(_for_\w+)?|draft_export|capture_pre_autograd_graph|aot_compile)"
    r"|torch\.onnx\.(dynamo_)?export|(torch\.[\w.]+\.)?aot_export_joint_with_descriptors"
    r"|torch\._dynamo\.compiled_autograd\._?enable"
)
_COMPILES_SOMETHING_ELSE = ("re", "regex", "builtins", "py_compile", "triton", "torch")
_NEVER_COMPILE = {
    *("numpy", "scipy", "pandas", "matplotlib", "PIL", "sklearn", "tqdm", "psutil", "packaging", "yaml"),
    *("pytest", "expecttest", "hypothesis", "parameterized", "triton"),
}


class Names:
    """An index of a syntax tree: its nodes by type, and the names that it imports, defines and reads."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._by_kind: dict[type, list[ast.AST]] = defaultdict(list)
        nodes: list[ast.AST] = [tree]
        for node in nodes:
            self._by_kind[type(node)].append(node)
            if not isinstance(node, ast.Name | ast.Constant):
                nodes += ast.iter_child_nodes(node)
        own = {node.name for node in self.every(ast.FunctionDef)}
        own |= {name.id for name in self.every(ast.Name) if isinstance(name.ctx, ast.Store)}
        self._paths = {name: path for name, path in _ASSUMED.items() if name not in own}
        for statement in self.imports:
            for alias in statement.names:
                if isinstance(statement, ast.ImportFrom):
                    self._paths[alias.asname or alias.name] = f"{statement.module}.{alias.name}"
                elif alias.asname:
                    self._paths[alias.asname] = alias.name

    def every(self, kind: type[N]) -> list[N]:
        return self._by_kind[kind]  # type: ignore[return-value]

    def path(self, node: ast.AST) -> str:
        """Return the full dotted name, such as `torch.export.export` for `export`, or "" for no name."""
        if isinstance(node, ast.Name):
            return self._paths.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self.path(node.value)):
            return f"{owner}.{node.attr}"
        return ""

    def callee(self, node: ast.AST) -> str:
        """Return the dotted name of what a call calls, or of a decorator with or without arguments."""
        return self.path(node.func if isinstance(node, ast.Call) else node)

    def calls(self, pattern: str) -> list[ast.Call]:
        """Find the calls whose dotted name matches a regular expression."""
        return [call for call in self.every(ast.Call) if re.fullmatch(pattern, self.callee(call))]

    def attributes_of(self, owner: str) -> set[str]:
        return {node.attr for node in self.every(ast.Attribute) if self.path(node.value) == owner}

    def unused(self, base: str) -> str:
        while base in self.bound or base in self._spelled:
            base += "_"
        return base

    @cached_property
    def imports(self) -> list[Import]:
        return [*self.every(ast.Import), *self.every(ast.ImportFrom)]

    @cached_property
    def bound(self) -> set[str]:
        """The names that are bound at the top level."""
        return bound_names(self._tree) | {name for node in self.every(ast.Global) for name in node.names}

    @cached_property
    def defined(self) -> set[str]:
        """The names that are bound at the top level by something other than an import."""
        return self.bound - bound_names(*self.imports)

    @cached_property
    def reads(self) -> dict[str, ast.Name]:
        """The first mention of each global name that the code reads."""
        found: dict[str, ast.Name] = {}
        for name in free_names(self._tree):
            if isinstance(name.ctx, ast.Load):
                found.setdefault(name.id, name)
        return found

    @cached_property
    def missing(self) -> dict[str, ast.Name]:
        """The first mention of each name that is read but never bound."""
        known = self.bound | _PROVIDED
        return {name: node for name, node in self.reads.items() if name not in known}

    @cached_property
    def sites(self) -> list[ast.expr]:
        mentions = (*self.every(ast.Attribute), *self.every(ast.Name))
        found: list[ast.expr] = [node for node in mentions if _SITE.fullmatch(self.path(node))]
        found += (call for call in self.every(ast.Call) if self._compiles_in_place(call))
        return sorted(found, key=lambda node: node.lineno)

    @cached_property
    def packages(self) -> dict[str, ast.stmt]:
        """The imported packages that neither Python nor torch brings, each with its first import."""
        return {package: node for node in reversed(self.imports) for package in top_packages(node)}

    @property
    def may_compile(self) -> bool:
        """Says whether it has a site, or imports a library that may have one."""
        return bool(self.sites or self.packages.keys() - _NEVER_COMPILE)

    @cached_property
    def compiling(self) -> set[str]:
        """The top-level names through which a site can be reached."""
        users: dict[str, list[ast.stmt]] = defaultdict(list)
        pending: list[ast.stmt] = []
        for statement in _innermost(self._tree.body):
            if isinstance(statement, Import) and top_packages(statement) - _NEVER_COMPILE:
                pending.append(statement)
            for node in ast.walk(statement):
                if node in self._site_set:
                    pending.append(statement)
                elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                    users[node.id].append(statement)
        found: set[str] = set()
        seen = set()
        while pending:
            statement = pending.pop()
            if statement not in seen:
                seen.add(statement)
                changed = set(_changed_names(statement))
                found |= changed
                pending += (user for name in changed for user in users.pop(name, ()))
        return found

    def reaches_site(self, node: ast.AST) -> bool:
        return any(
            inner in self._site_set or (isinstance(inner, ast.Name) and inner.id in self.compiling)
            for inner in ast.walk(node)
        )

    @cached_property
    def _spelled(self) -> set[str]:
        return {name.id for name in self.every(ast.Name)} | {node.arg for node in self.every(ast.arg)}

    @cached_property
    def _site_set(self) -> set[ast.AST]:
        return set(self.sites)

    def _compiles_in_place(self, call: ast.Call) -> bool:
        if not isinstance(call.func, ast.Attribute) or call.func.attr not in ("compile", "common"):
            return False
        owner = self.path(call.func.value)
        if call.func.attr == "common":
            # The check of Inductor's test suite.
            return owner == "self"
        return not call.args and owner.partition(".")[0] not in _COMPILES_SOMETHING_ELSE


def _innermost(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements of a scope, with those inside its loops and branches in place of them."""
    for statement in body:
        if isinstance(statement, ast.If | ast.For | ast.While | ast.With | ast.Try):
            yield from _innermost([*statement.body, *getattr(statement, "orelse", ())])
        else:
            yield statement


def _changed_names(statement: ast.stmt) -> Iterator[str]:
    yield from bound_names(statement)
    if isinstance(statement, Definition):
        return
    # `net.compile()` and `net.forward = ...`
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "compile"))):
            yield name
        case ast.Assign([ast.Attribute(ast.Name(name))]) if name != "torch":
            yield name
