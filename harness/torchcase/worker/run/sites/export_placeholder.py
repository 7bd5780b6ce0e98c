"""Provides what an eager run has in the place of an exported program, and of its saved file."""

from __future__ import annotations

import copy
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ... import torch_compat
from ...record.snapshot import find_tensors


class ExportPlaceholder:
    """Stands for an exported program. What only the real one has, such as its graph, is made on demand."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.real = functools.cache(make)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.real(), name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.module()(*args, **kwargs)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.real(), memo)

    def __str__(self) -> str:
        return "an exported program"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.export.ExportedProgram


def real_of(value: Any) -> Any:
    """Returns what torch's own functions must get in the place of a placeholder or an eager wrapper."""
    if type(value) is ExportPlaceholder:
        return value.real()
    return value._orig_mod if issubclass(type(value), torch_compat.ModuleWrapper) else value


def detached_copy(program: Any, shares: bool) -> Any:
    """Copies a module as export captures it: its Python state is fixed, and it shares tensors until saved."""
    program = torch_compat.unwrapped(program)
    if not isinstance(program, torch.nn.Module):
        return program
    tensors = find_tensors({"": program}).values()
    try:
        return copy.deepcopy(program, {id(one): one for one in tensors if shares or not one.is_leaf})
    except Exception:  # noqa: BLE001 - the user's own attributes, such as a lock
        return program


def write_placeholder_file(file: Any, content: bytes) -> None:
    if isinstance(file, (str, os.PathLike)):
        Path(file).write_bytes(content)
    else:
        file.write(content)


def digest_of(file: Any) -> bytes | None:
    try:
        if hasattr(file, "getvalue"):
            return hashlib.sha256(file.getvalue()).digest()
        if hasattr(file, "flush"):
            file.flush()
            file = file.name
        return hashlib.sha256(Path(file).read_bytes()).digest()
    except (OSError, TypeError, ValueError, AttributeError):
        return None
