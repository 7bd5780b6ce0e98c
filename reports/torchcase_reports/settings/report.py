"""Declares and reads the settings of a report: `[tool.torchcase.unstable]` and `[tool.torchcase.report]`."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from torchcase_reports.settings.pyproject import read_pyproject
from torchcase_reports.settings.tables import Table

ChangedResults = Literal["report", "block"]


class Unstable(Table, frozen=True):
    """The jobs and tests whose failures never block. In their names, `*` stands for any text."""

    jobs: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()


class CommentSettings(Table, frozen=True):
    # The comment's template, as a POSIX path from the project's root.
    template: str = ""
    # Maps a link's title to its address.
    links: dict[str, str] = {}
    # Changes to code often mean to change results, so by default those do not block.
    changed_results: ChangedResults = "report"

    def __post_init__(self) -> None:
        for title, url in self.links.items():
            if not url.startswith(("https://", "http://")):
                raise ValueError(f"link {title!r} must start with https://")


class ReportSettings(Struct, frozen=True):
    """Both tables together."""

    unstable: Unstable = Unstable()
    report: CommentSettings = CommentSettings()


def read_settings(root: Path) -> ReportSettings:
    pyproject = read_pyproject(root)
    return ReportSettings(
        pyproject.section("unstable", Unstable), pyproject.section("report", CommentSettings)
    )
