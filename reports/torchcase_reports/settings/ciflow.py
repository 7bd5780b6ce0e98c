"""Declares flows: the sets of cells in `[tool.torchcase.ciflow.NAME]`, which a `ciflow/NAME` label runs."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from torchcase_reports.errors import UserError, nearest
from torchcase_reports.settings.tables import Table

PREFIX = "ciflow/"
DEFAULT = "default"


class Flow(Table, frozen=True):
    """A selection of cells by tag, mode, device and torch release. An empty list selects all."""

    tags: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()

    def takes_case(self, tags: Collection[str]) -> bool:
        return not self.tags or any(fnmatchcase(tag, pattern) for tag in tags for pattern in self.tags)


def is_ciflow(label: str) -> bool:
    return label.startswith(PREFIX)


def select_flows(configured: Mapping[str, Flow], labels: Iterable[str]) -> dict[str, Flow]:
    """Return the flows that `labels` name, with or without the prefix, and the default, which always runs."""
    available = {DEFAULT: Flow(), **configured}
    names = [DEFAULT, *(label.removeprefix(PREFIX) for label in labels)]
    for name in names:
        if name not in available:
            raise UserError(
                f"pyproject.toml has no [tool.torchcase.ciflow.{name}]. {nearest(name, available)}"
            )
    return {name: available[name] for name in names}
