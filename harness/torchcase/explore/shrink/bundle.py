"""Copies into a draft what it needs of the user's library, so that the shrunk case needs only torch."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Mapping

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.library import PROGRAM, Library, Symbol
from torchcase.explore.shrink.passes.plain import without_annotations
from torchcase.explore.shrink.trees import Import, all_names, edited, parents, unused_names
from torchcase.explore.shrink.unused import concerned_names, is_setting
from torchcase.syntax.scopes import Definition, bound_names, free_names, own_nodes
from torchcase.worker.protocol.jobs import BODY_NAMES

_MAX_STATEMENTS = 1500


def bundled(draft: Draft, files: Mapping[str, str]) -> Iterator[Draft]:
    """Yields the draft with the library's code copied in, unless that would be too much to reduce."""
    library, alone = Library(files, draft.tree), draft.with_keys(preload=None)
    # A module that nothing names may still register an operator.
    for keys, with_all_settings in ((alone.keys, False), (alone.keys, True), (draft.keys, False)):
        bundle = _Bundle(library)
        if bundle.gather(draft.packages if with_all_settings else set()):
            yield Draft.of(bundle.body(), keys, draft.mode)


class _Bundle:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._bodies: dict[str, list[ast.stmt]] = {}
        self._taken: set[ast.stmt] = set()
        # Each mention of a symbol, with the top-level statement that it is in.
        self._mentions: dict[Symbol, list[tuple[ast.AST, ast.stmt]]] = defaultdict(list)

    def gather(self, settings_of: set[str]) -> bool:
        pending = [(PROGRAM, statement) for statement in self._body(PROGRAM)]
        for module in (name for name in self._library.files if name.partition(".")[0] in settings_of):
            pending += [(module, one) for one in self._body(module) if is_setting(one)]
        wanted: set[Symbol] = set()
        while pending and len(self._taken) < _MAX_STATEMENTS:
            module, statement = pending.pop()
            if statement in self._taken:
                continue
            self._taken.add(statement)
            for symbol, node in self._symbols_in(module, statement):
                self._mentions[symbol].append((node, statement))
                if symbol not in wanted:
                    wanted.add(symbol)
                    body = self._body(symbol.module)
                    pending += [(symbol.module, one) for one in body if symbol.name in concerned_names(one)]
                    pending += [(symbol.module, one) for one in body if is_setting(one)]
        return not pending

    def body(self) -> list[ast.stmt]:
        order = [*(name for name in self._library.files if name in self._bodies), PROGRAM]
        body = [one for module in order for one in self._bodies[module] if one in self._taken]
        edit: dict[ast.AST, ast.AST] = {}
        for symbol, name in self._names().items():
            for node, _ in self._mentions[symbol]:
                if isinstance(node, ast.expr):
                    edit[node] = ast.Name(name, getattr(node, "ctx", ast.Load()))
                else:
                    _rebind(node, symbol.name, name)
        body = edited(ast.Module(body, []), edit).body
        imports = {ast.unparse(one): one for one in body if isinstance(one, Import)}
        first = sorted(imports.values(), key=lambda one: not is_setting(one))
        return [*first, *(one for one in body if not isinstance(one, Import))]

    def _body(self, module: str) -> list[ast.stmt]:
        if module not in self._bodies:
            tree = ast.Module(self._library.module(module).body, [])
            self._bodies[module] = (
                tree if module == PROGRAM else edited(tree, without_annotations(tree))
            ).body
        return self._bodies[module]

    def _symbols_in(self, module: str, statement: ast.stmt) -> Iterator[tuple[Symbol, ast.AST]]:
        above = parents(statement)
        declared = [node for node in ast.walk(statement) if isinstance(node, ast.Global)]
        shared = {name for node in declared for name in node.names}
        names = {*free_names(statement)}
        names.update(one for one in ast.walk(statement) if isinstance(one, ast.Name) and one.id in shared)
        for name in sorted(names, key=lambda one: one.id):
            node: ast.AST = name
            symbol = self._library.resolve(Symbol(module, name.id))
            while symbol and not symbol.name and isinstance(outer := above.get(node), ast.Attribute):
                node, symbol = outer, self._library.resolve(Symbol(symbol.module, outer.attr))
            if symbol and symbol.name:
                yield symbol, node
        for binder in own_nodes(statement):
            if isinstance(binder, Definition | ast.alias):
                yield from ((Symbol(module, one), binder) for one in bound_names(binder))
        yield from ((Symbol(module, one), binder) for binder in declared for one in binder.names)

    def _names(self) -> dict[Symbol, str]:
        """Names the copied symbols. Each keeps its own where it can, and imports of one thing share one."""
        taken = {*vars(builtins), *BODY_NAMES}
        names: dict[Symbol, str] = {}
        by_import: dict[str, str] = {}
        for symbol in sorted(self._mentions, key=lambda one: one.module != PROGRAM):
            mentions = self._mentions[symbol]
            meaning = next((_meaning(one, node) for node, one in mentions if isinstance(node, ast.alias)), "")
            # A mention that is spelt another way may stand where a local variable has this name.
            respelt = {
                one
                for node, one in mentions
                if ast.unparse(node) != symbol.name and isinstance(node, ast.expr)
            }
            hidden = {name for one in respelt for name in _variables(one)}
            if symbol.module == PROGRAM:
                name = symbol.name
            else:
                name = by_import.get(meaning) or next(unused_names([symbol.name], taken | hidden))
            names[symbol] = name
            taken.add(name)
            if meaning:
                by_import.setdefault(meaning, name)
        return names


def _meaning(statement: ast.stmt, alias: ast.alias) -> str:
    if isinstance(statement, ast.ImportFrom):
        return f"{statement.module}.{alias.name}"
    return (
        (alias.name if alias.asname else alias.name.partition(".")[0])
        if isinstance(statement, ast.Import)
        else ""
    )


def _variables(statement: ast.stmt) -> set[str]:
    return all_names(statement) - {one.id for one in free_names(statement)}


def _rebind(node: ast.AST, old: str, new: str) -> None:
    if isinstance(node, Definition):
        node.name = new
    elif isinstance(node, ast.Global):
        node.names = [new if name == old else name for name in node.names]
    elif isinstance(node, ast.alias) and new != old:
        node.asname = None if new == node.name else new
