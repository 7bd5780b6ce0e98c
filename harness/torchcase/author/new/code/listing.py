"""Edits Python source by position, so that the reporter's comments and layout stay as they are."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from torchcase.author.new.code.names import Names
from torchcase.syntax.parsing import parse

# As the syntax tree counts: lines from 1, and columns in UTF-8 bytes from 0.
Position = tuple[int, int]
Located = ast.stmt | ast.expr


@dataclass(frozen=True)
class TextEdit:
    start: Position
    end: Position
    text: str


@dataclass(frozen=True, order=True)
class Note:
    """A message to the user about one line of the report."""

    line: int
    text: str


@dataclass(frozen=True)
class CodeListing:
    """A piece of Python that remembers where in the bug report each line came from."""

    lines: tuple[str, ...]
    # For each line, its number in the report. An added line has a neighbour's.
    origins: tuple[int, ...]

    @cached_property
    def tree(self) -> ast.Module:
        return tree_of(self.text.rstrip())

    @cached_property
    def names(self) -> Names:
        return Names(self.tree)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def end(self) -> Position:
        return len(self.lines), len(self.lines[-1].encode())

    def origin(self, node: Located) -> int:
        return self.origins[node.lineno - 1]

    def note(self, node: Located, text: str) -> Note:
        return Note(self.origin(node), text)

    def source(self, node: Located) -> str:
        return self.between(start_of(node), end_of(node))

    def between(self, start: Position, end: Position) -> str:
        if start[0] == end[0]:
            return self._encoded[start[0] - 1][start[1] : end[1]].decode(errors="replace")
        first, *middle, last = self._encoded[start[0] - 1 : end[0]]
        return b"\n".join((first[start[1] :], *middle, last[: end[1]])).decode(errors="replace")

    def has_own_lines(self, statement: ast.stmt) -> bool:
        """Says whether no other code shares its lines, as in `if a: b` or `a; b`."""
        last, column = end_of(statement)
        before = self._encoded[statement.lineno - 1][: statement.col_offset]
        return not before.strip() and self._encoded[last - 1][column:].strip()[:1] in (b"", b"#")

    def edited(self, edits: Iterable[TextEdit]) -> "CodeListing":
        """Return a copy with the edits applied. One that starts inside an earlier one's range is dropped."""
        ordered = sorted(edits, key=lambda e: (e.start, e.start != e.end, -e.end[0], -e.end[1]))
        if not ordered:
            return self
        pieces: list[str] = []
        origins = [self.origins[0]]
        position = (1, 0)
        for edit in (*ordered, TextEdit(self.end, self.end, "")):
            if edit.start >= position:
                pieces += (self.between(position, edit.start), edit.text)
                origins += self.origins[position[0] : edit.start[0]]
                origins += [self.origins[edit.end[0] - 1]] * edit.text.count("\n")
                position = edit.end
        return CodeListing(tuple("".join(pieces).split("\n")), tuple(origins))

    @cached_property
    def _encoded(self) -> list[bytes]:
        return [line.encode() for line in self.lines]


@lru_cache(maxsize=1)
def tree_of(text: str) -> ast.Module:
    """Parse code, remembering the last tree. It is shared, so never change it."""
    return parse(text)


def start_of(node: Located) -> Position:
    return node.lineno, node.col_offset


def end_of(node: Located) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def lines_of(node: Located) -> range:
    """Return the numbers of a node's lines, its decorators included."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, end_of(node)[0] + 1)


def replacing(node: Located, text: str) -> TextEdit:
    return TextEdit(start_of(node), end_of(node), text)


def inserting(position: Position, text: str) -> TextEdit:
    return TextEdit(position, position, text)


def commenting_out(listing: CodeListing, node: Located) -> list[TextEdit]:
    indent = indent_of(listing.lines[node.lineno - 1])
    return [
        inserting((line, min(indent, indent_of(listing.lines[line - 1]))), "# ") for line in lines_of(node)
    ]


def indenting(node: ast.stmt) -> list[TextEdit]:
    fixed = lines_inside_strings(node)
    return [inserting((line, 0), "    ") for line in lines_of(node) if line not in fixed]


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def lines_inside_strings(tree: ast.AST) -> set[int]:
    """Find the lines whose indentation may be part of a string's value."""
    strings = (node for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.JoinedStr))
    return {line for node in strings for line in lines_of(node)[1:]}


def dedented(lines: Sequence[str]) -> list[str]:
    """Move the first line of code to the margin and the others with it, except those inside strings."""
    width = next((indent_of(line) for line in lines if line.strip()[:1] not in ("", "#")), 0)
    if not width:
        return list(lines)
    try:
        fixed = lines_inside_strings(parse("\n".join(("if True:", *lines))))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        fixed = set()
    return [
        line if number in fixed else line[min(width, indent_of(line)) :]
        for number, line in enumerate(lines, 2)
    ]
