"""Writes a command's output file without ever losing one of the user's: only --force replaces a file."""

import itertools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import click

from torchcase.cli.parameters import Callback
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_bounded, write_atomically


def force_option() -> Callable[[Callback], Callback]:
    return click.option("--force", is_flag=True, help="Replace the file if it exists.")


class OutputFile:
    """A file that a command will write, perhaps several times."""

    def __init__(self, path: Path, force: bool) -> None:
        """Checks that the file can be written, so that UserError comes now and not after minutes of work."""
        if path.exists() and not path.is_file():
            raise UserError(f"{path}: that is a folder or a device. Name a file.")
        if os.path.lexists(path) and not force:
            raise UserError(f"{path}: it exists already. Choose another name, or add --force to replace it.")
        folder = next(one for one in path.absolute().parents if one.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UserError(f"{path}: cannot write in {folder}. Choose another file.")
        self.path = path
        self._original = self._expected = self._content()

    def write(self, text: str) -> None:
        """Writes the text, under another name if someone else has written the file in the meantime."""
        if self._content() not in (self._expected, None):
            taken, names = self.path, (f"{self.path.stem}_{number}" for number in itertools.count(2))
            self.path = next(one for one in map(taken.with_stem, names) if not os.path.lexists(one))
            self._original = None
            print(f"torchcase: {taken} has changed meanwhile, so this goes to {self.path}.", file=sys.stderr)
        data = text.encode(errors="backslashreplace")
        try:
            write_atomically(self.path, data)
        finally:
            # Ctrl-C may come just after the file was replaced.
            if self._content() == data:
                self._expected = data

    def restore(self) -> None:
        """Takes back what `write` wrote."""
        if self._content() != self._expected or self._expected == self._original:
            return
        if self._original is None:
            self.path.unlink()
        else:
            write_atomically(self.path, self._original)

    def _content(self) -> bytes | None:
        return read_bounded(self.path) if self.path.exists() else None
