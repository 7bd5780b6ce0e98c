"""Picks the extras and dependency groups of a project that a CI job must install, for torch and for tests."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from packaging.utils import canonicalize_name

# The usual names of the extra or group for tests, the narrowest first.
_FOR_TESTS = ("test", "tests", "testing", "dev")
_TORCH = re.compile(r"\s*torch(?![\w.-])", re.IGNORECASE)
_CUDA = re.compile(r"cu\d|cuda|gpu")


@dataclass(frozen=True)
class Extra:
    """An extra or a dependency group."""

    kind: Literal["extra", "group"]
    name: str
    # The requirements as written. A Poetry project's are only the packages' names.
    requirements: tuple[str, ...]
    # Whether uv refuses to install it beside some other.
    conflicts: bool

    @property
    def has_torch(self) -> bool:
        return any(map(_TORCH.match, self.requirements))


def read_extras(document: dict[str, Any]) -> list[Extra]:
    poetry = table(document, "tool", "poetry")
    groups = {name: list(table(poetry, "group", name, "dependencies")) for name in table(poetry, "group")}
    declared: dict[Literal["extra", "group"], dict[str, Any]] = {
        "extra": table(poetry, "extras") | table(document, "project", "optional-dependencies"),
        "group": table(document, "dependency-groups") | groups,
    }
    conflicting = {
        (kind, canonicalize_name(str(name)))
        for members in _items(table(document, "tool", "uv").get("conflicts"))
        for member in _items(members)
        for kind, name in table(member).items()
    }
    return [
        Extra(kind, name, tuple(map(str, _items(listed))), (kind, canonicalize_name(name)) in conflicting)
        for kind, by_name in declared.items()
        for name, listed in by_name.items()
    ]


def for_torch(document: dict[str, Any], *, on_cpu: bool) -> Extra | None:
    """Pick the extra that provides torch, where the project leaves that to a choice such as `cpu`."""
    holding = [extra for extra in read_extras(document) if extra.has_torch]
    dependencies = _items(table(document, "project").get("dependencies"))
    is_required = any(_TORCH.match(str(one)) for one in dependencies)
    choices = [extra for extra in holding if extra.conflicts] or ([] if is_required else holding)

    def suitability(extra: Extra) -> tuple[bool, list[int], int]:
        is_named_for_it = "cpu" in extra.name if on_cpu else bool(_CUDA.search(extra.name))
        cuda_release = [] if on_cpu else list(map(int, re.findall(r"\d+", extra.name)))
        return is_named_for_it, cuda_release, -len(extra.requirements)

    return max(choices, key=suitability, default=None)


def for_tests(document: dict[str, Any]) -> Extra | None:
    found = [extra for extra in read_extras(document) if extra.name in _FOR_TESTS and not extra.conflicts]
    return min(found, key=lambda extra: _FOR_TESTS.index(extra.name), default=None)


def table(document: object, *keys: str) -> dict[str, Any]:
    """Return the table under `keys`, or an empty one."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
