"""Gives each build of torch its own folder for Inductor's kernel cache.

Inductor's keys leave out torch's headers, so in a shared folder an edited header would go unseen.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

# Set by the host to a folder that is already specific to the compiler and the CPU.
PARENT_VARIABLE = "TORCHCASE_KERNEL_CACHE"
# Nine tenths of the headers are generated operator declarations, which change only with the libraries.
_GENERATED = ("ops", "__pycache__")
# The files of torch that a kernel is built from.
sources: list[Path] = []


def configure() -> None:
    sources[:] = _sources()
    if stamps := sorted(map(_stamp, sources)):
        name = hashlib.sha256("\n".join(stamps).encode(errors="replace")).hexdigest()[:16]
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(os.environ[PARENT_VARIABLE], name))


def _sources() -> list[Path]:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return []
    package = Path(spec.origin).parent
    return [
        *_files(package / "include", (".h", ".hpp")),
        *_files(package / "_inductor" / "codegen", (".h",)),
        *_files(package / "lib", (".so", ".dylib", ".dll")),
        *_files(package, ("version.py",), deep=False),
    ]


def _files(folder: Path, suffixes: tuple[str, ...], deep: bool = True) -> Iterator[Path]:
    for entry in os.scandir(folder) if folder.is_dir() else ():
        if entry.name.endswith(suffixes) and entry.is_file():
            yield Path(entry.path)
        elif deep and entry.is_dir() and entry.name not in _GENERATED:
            yield from _files(Path(entry.path), suffixes)


def _stamp(file: Path) -> str:
    """Identifies a file by its contents, or a library by its size. A fresh install so keeps its cache."""
    size = file.stat().st_size
    content = file.read_bytes() if size < 2**20 and file.parent.name != "lib" else b""
    return f"{file.name} {size} {hashlib.sha256(content).hexdigest()}"
