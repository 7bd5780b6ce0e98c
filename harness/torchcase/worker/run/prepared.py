"""What a mode made of the program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Prepared:
    run: Callable[..., Any]
    # The mode's final module or function, whose names and ties are checked.
    module: Any = None
    # Reads the state by the source's paths, where the mode keeps state apart from the source.
    read_state: Callable[[], dict[str, Any]] | None = None
    # Each constant that the mode captured: its dotted names in the source, and its names in the mode.
    captured: list[tuple[list[str], list[str]]] = field(default_factory=list)
    # Learnable tensors that the mode turns into constants.
    detached: list[str] = field(default_factory=list)
    differentiable: bool = True
