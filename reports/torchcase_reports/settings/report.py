"""The settings that shape a report: `[tool.torchcase.unstable]` and `[tool.torchcase.report]`."""

from dataclasses import dataclass, field
from pathlib import Path

from torchcase_reports.settings.pyproject import read_pyproject
from torchcase_reports.settings.tables import Table


class Unstable(Table, frozen=True):
    """Names in which `*` stands for any text."""

    jobs: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()


class CommentSettings(Table, frozen=True):
    # The comment's template, as a POSIX path from the project's root.
    template: str = ""
    # Title to address.
    links: dict[str, str] = {}

    def __post_init__(self) -> None:
        for title, url in self.links.items():
            if not url.startswith(("https://", "http://")):
                raise ValueError(f"link {title!r} must start with https://")


@dataclass(frozen=True)
class ReportSettings:
    unstable: Unstable = field(default_factory=Unstable)
    report: CommentSettings = field(default_factory=CommentSettings)


def read_settings(root: Path) -> ReportSettings:
    pyproject = read_pyproject(root)
    return ReportSettings(
        pyproject.section("unstable", Unstable), pyproject.section("report", CommentSettings)
    )
