"""Holds the arguments of one call, and names each as findings do: `args[0]` or `kwargs['mask']`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Arguments:
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    def values(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]

    def by_path(self) -> dict[str, Any]:
        positional = {f"args[{index}]": value for index, value in enumerate(self.args)}
        return {**positional, **{f"kwargs[{name!r}]": value for name, value in self.kwargs.items()}}
