"""Implements `--require`, which makes a run fail where a cell would otherwise be `unsupported`."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torchcase.case.declaration import device_type
from torchcase_reports.formats.results import PlannedCell

DEPENDENCIES = "dependencies"


@dataclass(frozen=True)
class Required:
    """The values of `--require`."""

    # Devices, globs of modes, or `dependencies`.
    names: tuple[str, ...] = ()

    @property
    def has_dependencies(self) -> bool:
        return DEPENDENCIES in self.names

    def has_device(self, device: str) -> bool:
        return device in self.names or device_type(device) in self.names

    def has_mode(self, mode: str) -> bool:
        return any(fnmatchcase(mode, pattern) for pattern in self.names)

    def unused_by(self, cells: Collection[PlannedCell]) -> list[str]:
        """Returns the names that no cell depends on, and that would therefore pass without being tested."""
        alone = {name: Required((name,)) for name in self.names if name != DEPENDENCIES}
        return [
            name
            for name, one in alone.items()
            if not any(one.has_device(cell.device) or one.has_mode(cell.mode) for cell in cells)
        ]
