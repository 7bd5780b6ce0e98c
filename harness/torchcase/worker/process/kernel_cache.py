"""Names Inductor's kernel cache. Its own keys leave out torch's headers, so an edited one would go unseen."""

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


def configure() -> None:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return
    package = Path(spec.origin).parent
    stamps = [
        *_stamps(package / "include", (".h", ".hpp")),
        *_stamps(package / "_inductor" / "codegen", (".h",)),
        *_stamps(package / "lib", (".so", ".dylib", ".dll")),
        *_stamps(package, ("version.py",), deep=False),
    ]
    name = hashlib.sha256("\n".join(sorted(stamps)).encode(errors="replace")).hexdigest()[:16]
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(os.environ[PARENT_VARIABLE], name))


def _stamps(folder: Path, suffixes: tuple[str, ...], deep: bool = True) -> Iterator[str]:
    """Sizes for the libraries and contents for the rest: a fresh install of one build keeps its cache."""
    if not folder.is_dir():
        return
    for entry in os.scandir(folder):
        if entry.name.endswith(suffixes) and entry.is_file():
            size = entry.stat().st_size
            content = Path(entry.path).read_bytes() if size < 2**20 and folder.name != "lib" else b""
            yield f"{entry.name} {size} {hashlib.sha256(content).hexdigest()}"
        elif deep and entry.is_dir() and entry.name not in _GENERATED:
            yield from _stamps(Path(entry.path), suffixes)
