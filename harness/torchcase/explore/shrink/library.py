"""Reads the modules of the user's library, and follows a name through their imports to where it is made."""

import ast
import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchcase.case.header import read_source
from torchcase.explore.shrink.trees import Import, changed, edited, statements
from torchcase.syntax.parsing import top_packages
from torchcase.syntax.scopes import bound_names
from torchcase.worker.protocol.jobs import CASE_MODULE_PREFIX
from torchcase_reports.errors import UserError

# Mostly compiled code, or of no use without their own machinery.
_NEVER_COPIED = ("numpy", "scipy", "pytest", "_pytest", "triton")
PROGRAM = ""


@dataclass(frozen=True)
class Symbol:
    """A module of the library if `name` is empty, and else what a statement of that module binds."""

    module: str
    name: str = ""


@dataclass
class SourceModule:
    # Without the imports of the library, wherever they stood, and with one name to each other import.
    body: list[ast.stmt]
    imported: dict[str, Symbol] = field(default_factory=dict)
    starred: list[str] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)


class Library:
    """The user's modules that a run imported, each parsed when it is first needed."""

    def __init__(self, files: Mapping[str, str], program: ast.Module) -> None:
        self.files = {
            name: Path(file) for name, file in files.items() if file.endswith(".py") and _may_be_copied(name)
        }
        # A folder without `__init__.py` has no file.
        self._names = {name.rsplit(".", up)[0] for name in self.files for up in range(name.count(".") + 1)}
        self._modules = {PROGRAM: self._split(program)}

    def module(self, name: str) -> SourceModule:
        if name not in self._modules:
            self._modules[name] = self._split(self._read(name))
        return self._modules[name]

    def resolve(self, wanted: Symbol, seen: frozenset[Symbol] = frozenset()) -> Symbol | None:
        """Finds where a name of the module is made. Returns None if it has none, as for a builtin."""
        if not wanted.name or wanted in seen:
            return None if wanted.name else wanted
        module, seen = self.module(wanted.module), seen | {wanted}
        if wanted.name in module.imported and (found := self.resolve(module.imported[wanted.name], seen)):
            return found
        if wanted.name in module.bound:
            return wanted
        if (inner := f"{wanted.module}.{wanted.name}") in self._names:
            return Symbol(inner)
        return next(
            filter(None, (self.resolve(Symbol(one, wanted.name), seen) for one in module.starred)), None
        )

    def _read(self, name: str) -> ast.Module:
        path = self.files.get(name)
        try:
            body = statements(read_source(path, name)) if path else []
        except (UserError, SyntaxError):
            body = []
        package = name if path and path.stem == "__init__" else name.rpartition(".")[0]
        return with_absolute_imports(ast.Module(body, []), package)

    def _split(self, tree: ast.Module) -> SourceModule:
        module = SourceModule([])
        edit: dict[ast.AST, list[ast.stmt]] = {}
        for node in ast.walk(tree):
            if isinstance(node, Import):
                others = [alias for alias in node.names if not self._note(module, node, alias)]
                edit[node] = [changed(node, names=[alias]) for alias in others]
        module.body = edited(tree, edit).body
        module.bound = bound_names(*module.body)
        return module

    def _note(self, module: SourceModule, statement: Import, alias: ast.alias) -> bool:
        source = alias.name if isinstance(statement, ast.Import) else statement.module or ""
        top = source.partition(".")[0]
        if top not in self._names:
            return False
        if isinstance(statement, ast.Import):
            module.imported[alias.asname or top] = Symbol(source if alias.asname else top)
        elif alias.name == "*":
            module.starred.append(source)
        else:
            module.imported[alias.asname or alias.name] = Symbol(source, alias.name)
        return True


def _may_be_copied(module: str) -> bool:
    is_program = module.startswith((CASE_MODULE_PREFIX, "__"))
    return not is_program and bool(top_packages(ast.Import([ast.alias(module)])) - {*_NEVER_COPIED})


def with_absolute_imports(tree: ast.Module, package: str) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(package.split(".")) and package:
            node.module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            node.level = 0
    return tree
