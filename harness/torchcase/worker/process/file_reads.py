"""Lists the files that a job depends on, for `--watch`. It writes as it goes, so a crash loses none."""

from __future__ import annotations

import os
import site
import sys
from pathlib import Path
from typing import Any

from .. import torch_compat
from ..protocol.files import READINGS_FILE
from . import kernel_cache

_WRITES = os.O_WRONLY | os.O_RDWR
# In a server, the entries wait here for its forks.
_inherited: list[str] = []
_file: int | None = None


def start() -> None:
    """Starts listing. What a server reads from here on counts as preloaded."""
    if not _inherited:
        _inherited.extend(f"server {file}" for file in (*kernel_cache.sources, *site.getsitepackages()))
        _inherited.extend(f"server {file}" for file in _module_files())
        sys.addaudithook(_audit)


def write_to(folder: Path) -> None:
    global _file
    start()
    entries = "".join(f"{entry}\0" for entry in _inherited).encode(errors="surrogateescape")
    (folder / READINGS_FILE).write_bytes(entries)
    _file = os.open(folder / READINGS_FILE, os.O_WRONLY | os.O_APPEND)


def _module_files() -> list[str]:
    # Not by `getattr`, which a lazy module would answer by importing.
    files = (
        vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")
    )
    return [file for file in files if isinstance(file, str)]


def _audit(event: str, details: tuple[Any, ...]) -> None:
    """Notes one audit event. It calls no Python function, which Dynamo might take for the program's."""
    if event == "open" and not isinstance(details[0], int):
        kind, name = "written" if details[2] & _WRITES else "read", details[0]
    elif event in ("os.listdir", "os.scandir") and not isinstance(details[0], int):
        if "importlib" in sys._getframe(1).f_code.co_filename:
            return
        kind, name = "read", details[0] or "."
    elif event == "ctypes.dlopen" and details[0]:
        kind, name = "read", details[0]
    elif event == "import":
        # A file is named only for an extension module.
        kind, name = ("read", details[1]) if details[1] else ("import", details[0])
    else:
        return
    name = name.decode(errors="surrogateescape") if isinstance(name, bytes) else name
    if _file is None:
        _inherited.append(f"{'preloaded' if kind == 'read' else kind} {name}")
        return
    try:  # noqa: SIM105 - the program may have closed our file
        os.write(_file, f"{kind} {name}\0".encode(errors="surrogateescape"))
    except (OSError, UnicodeError):
        pass


torch_compat.never_compile(_audit.__code__)
