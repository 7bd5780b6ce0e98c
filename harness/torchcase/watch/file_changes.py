"""Tells which files have changed since they were read, by comparing their status.

File events are not trusted with that. They only say when to ask.
"""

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


_CHANGED_WHILE_READ = _FileState("unknown")
# What editors and Python put in a folder.
_INCIDENTAL = re.compile(r"^[.#]|~$|^__pycache__$")


class ChangeDetector:
    def __init__(self) -> None:
        self._states: dict[str, _FileState] = {}

    def __contains__(self, file: str) -> bool:
        return file in self._states

    def track(self, file: str, read_after: int | None = None) -> None:
        """Starts tracking a file.

        If it changed after `read_after`, in nanoseconds, there is no telling which text was read, so it
        counts as changed.
        """
        if file not in self._states:
            state = _state_of(file)
            self._states[file] = (
                _CHANGED_WHILE_READ if read_after and state.changed_at > read_after else state
            )

    def accept_change(self, file: str, after: int) -> None:
        """Ignores a change made after this time, which a cell made itself."""
        if (state := _state_of(file)).changed_at > after:
            self._states[file] = state

    def take_changes(self) -> set[str]:
        """Returns the files that have changed since the last call."""
        now = {file: _state_of(file) for file in self._states}
        changed = {file for file, state in now.items() if state != self._states[file]}
        self._states = now
        for file in changed:
            _remove_bytecode(Path(file))
        return changed


def _state_of(file: str) -> _FileState:
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(file)  # noqa: PTH116 - there are thousands, and a Path would double the time
        changed_at = status.st_ctime_ns
        if stat.S_ISREG(status.st_mode):
            return _FileState((changed_at, status.st_mtime_ns, status.st_size, status.st_ino), changed_at)
        if stat.S_ISDIR(status.st_mode):
            return _FileState({name for name in os.listdir(file) if not _INCIDENTAL.search(name)}, changed_at)  # noqa: PTH208
    return _FileState()


def _remove_bytecode(file: Path) -> None:
    """Deletes a file's .pyc, which Python would reuse after an edit that keeps the size and the second."""
    if file.suffix == ".py":
        for cached in (file.parent / "__pycache__").glob(f"{glob.escape(file.stem)}.*.pyc"):
            with contextlib.suppress(OSError):
                cached.unlink()
