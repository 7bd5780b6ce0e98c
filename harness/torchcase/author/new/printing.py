"""Prints a syntax tree as the reporter wrote it, changing only the parts that were edited."""

import ast
import re
from collections.abc import Iterator

from torchcase.author.new.blocks import Script
from torchcase.author.scopes import Definition
from torchcase.author.syntax import parse

_Position = tuple[int, int]
_Edit = tuple[_Position, _Position, str]
_ATOMS = ast.Name | ast.Call | ast.Attribute | ast.Subscript | ast.Constant | ast.JoinedStr | ast.stmt


class _Differs(Exception):
    """The change cannot be made within this node, so its parent is printed afresh."""


class Printer:
    def __init__(self, script: Script) -> None:
        self._lines = [line.encode() for line in script.lines]
        self._written = {
            (type(node), *_span(node)): node
            for block in script.blocks
            for statement in block
            for node in _outside_f_strings(statement)
            if isinstance(node, ast.stmt | ast.expr)
        }

    def text(self, node: ast.stmt | ast.expr) -> str:
        """Starts in the first column."""
        written = self._written.get((type(node), *_span(node)))
        fresh = ast.unparse(ast.fix_missing_locations(node))
        if written is None:
            return fresh
        try:
            text = self._edited(written, list(self._changes(node, written)))
            # Positions are not to be trusted in every corner of the grammar.
            same = ast.unparse(parse(text if isinstance(node, ast.stmt) else f"({text})")) == fresh
        except (_Differs, SyntaxError):
            return fresh
        return text if same and isinstance(node, _ATOMS | ast.List | ast.Dict) else fresh

    def _edited(self, written: ast.stmt | ast.expr, edits: list[_Edit]) -> str:
        start, end = _span(written)
        if isinstance(written, Definition):
            start = (min([start[0], *(d.lineno for d in written.decorator_list)]), start[1])
            end = (end[0], len(self._lines[end[0] - 1]))
        pieces = []
        for edit_start, edit_end, text in (*sorted(edits), (end, end, "")):
            pieces += [self._between(start, edit_start), text]
            start = edit_end
        margin = re.match(rb"\s*", self._lines[written.lineno - 1])[0].decode()  # type: ignore[index]
        return _shift("".join(pieces), margin, "").rstrip()

    def _between(self, start: _Position, end: _Position) -> str:
        lines = self._lines[start[0] - 1 : end[0]]
        lines[-1] = lines[-1][: end[1]]
        lines[0] = lines[0][start[1] :]
        return b"\n".join(lines).decode()

    def _changes(self, new: ast.AST, old: ast.AST) -> Iterator[_Edit]:
        if type(new) is not type(old) or (isinstance(old, ast.JoinedStr) and ast.dump(new) != ast.dump(old)):
            raise _Differs
        for field, before in ast.iter_fields(old):
            after = getattr(new, field, None)
            if isinstance(old, Definition) and field == "name":
                column = re.match(rb"\s*(?:async\s+)?\w+\s+", self._lines[old.lineno - 1]).end()  # type: ignore[union-attr]
                yield (old.lineno, column), (old.lineno, column + len(before.encode())), str(after)
                continue
            if isinstance(old, Definition) and field == "decorator_list":
                staying = {_span(decorator) for decorator in after or ()}
                for gone in (decorator for decorator in before if _span(decorator) not in staying):
                    yield (gone.lineno, old.col_offset), (_span(gone)[1][0] + 1, old.col_offset), ""
                before = [decorator for decorator in before if _span(decorator) in staying]
            olds, news = (value if isinstance(value, list) else [value] for value in (before, after))
            if len(olds) != len(news):
                raise _Differs
            for old_child, new_child in zip(olds, news, strict=True):
                yield from self._child_changes(new_child, old_child)

    def _child_changes(self, new: object, old: object) -> list[_Edit]:
        if not (isinstance(new, ast.AST) and isinstance(old, ast.AST)):
            if new != old:
                raise _Differs
            return []
        try:
            return list(self._changes(new, old))
        except _Differs:
            if not isinstance(old, ast.expr | ast.stmt):
                raise
            text = ast.unparse(new)
            return [(*_span(old), text if isinstance(new, _ATOMS) else f"({text})")]


def indented(text: str, levels: int = 1) -> str:
    margin = "    " * levels
    return margin + _shift(text, "", margin)


def _shift(text: str, old_margin: str, new_margin: str) -> str:
    """Moves every line but the first, and none that continues a string."""
    frozen: set[int] = set()
    if "\n" in text and re.search(r"'''|\"\"\"|\\\n", text):
        tree = parse(f"if 1:\n{old_margin}{text}" if old_margin else f"\n{text}")
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                frozen.update(range(node.lineno - 1, _span(node)[1][0] - 1))
    return "\n".join(
        line if not row or row in frozen else (new_margin + line.removeprefix(old_margin)).rstrip()
        for row, line in enumerate(text.split("\n"))
    )


def _span(node: ast.AST) -> tuple[_Position, _Position]:
    line, column, end_line, end_column = (
        getattr(node, name, 0) or 0 for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")
    )
    return (line, column), (end_line, end_column)


def _outside_f_strings(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from _outside_f_strings(child)
