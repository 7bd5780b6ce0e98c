"""Lays out rows with rich, as lines that stay whole in a pipe or a log."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

UNBOUNDED = 10_000


def console_on(stream: TextIO | None = None) -> Console:
    return Console(file=stream, highlight=False, soft_wrap=True)


def table_lines(
    rows: Iterable[Sequence[str | Text]], columns: Sequence[Column] = (), width: int = UNBOUNDED
) -> list[Text]:
    table = Table.grid(*columns, padding=(0, 2))
    for row in rows:
        # As Text, so that brackets in a name are not read as markup.
        table.add_row(*(Text(entry) if isinstance(entry, str) else entry for entry in row))
    rendered = Console(width=width).render_lines(table, pad=False)
    lines = [Text.assemble(*((piece.text, piece.style or "") for piece in line)) for line in rendered]
    for line in lines:
        line.rstrip()
    return lines


def print_table(rows: Iterable[Sequence[str | Text]], columns: Sequence[Column] = ()) -> None:
    console = console_on()
    for line in table_lines(rows, columns):
        console.print(line)
