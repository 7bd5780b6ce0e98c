"""Tells which files have changed since they were read. File events only say when to ask."""

import contextlib
import glob
import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class _FileState:
    # None for a file that is not there.
    content: object = None
    changed_at: int = field(default=0, compare=False)


_CHANGED_UNSEEN = _FileState("unknown")
# What editors and Python put in a folder.
_INCIDENTAL = re.compile(r"^[.#]|~$|^__pycache__$")


class Stamps:
    def __init__(self) -> None:
        self._stamps: dict[str, _FileState] = {}

    def __contains__(self, file: str) -> bool:
        return file in self._stamps

    def note(self, file: str, read_after: int | None = None) -> None:
        """If it changed after `read_after`, in nanoseconds, there is no telling which text was read."""
        if file not in self._stamps:
            stamp = _stamp(file)
            self._stamps[file] = _CHANGED_UNSEEN if read_after and stamp.changed_at > read_after else stamp

    def accept_change(self, file: str, after: int) -> None:
        if (stamp := _stamp(file)).changed_at > after:
            self._stamps[file] = stamp

    def take_changes(self) -> set[str]:
        now = {file: _stamp(file) for file in self._stamps}
        changed = {file for file, stamp in now.items() if stamp != self._stamps[file]}
        self._stamps = now
        for file in changed:
            _remove_bytecode(Path(file))
        return changed


def _stamp(file: str) -> _FileState:
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(file)  # noqa: PTH116 - there are thousands, and a Path would double the time
        changed_at = status.st_ctime_ns
        if stat.S_ISREG(status.st_mode):
            return _FileState((changed_at, status.st_mtime_ns, status.st_size, status.st_ino), changed_at)
        if stat.S_ISDIR(status.st_mode):
            return _FileState({name for name in os.listdir(file) if not _INCIDENTAL.search(name)}, changed_at)  # noqa: PTH208
    return _FileState()


def _remove_bytecode(file: Path) -> None:
    """Python would go on using it after an edit that keeps the size and the second."""
    if file.suffix == ".py":
        for cached in (file.parent / "__pycache__").glob(f"{glob.escape(file.stem)}.*.pyc"):
            with contextlib.suppress(OSError):
                cached.unlink()
