"""The options that `torchcase run` and pytest share. `--NAME` is pytest's `--torchcase-NAME`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SharedOption:
    name: str
    help: str
    metavar: str = ""
    kind: Literal["text", "repeated", "count", "switch"] = "text"

    @property
    def pytest_flag(self) -> str:
        """The prefix keeps clear of projects' own options."""
        return f"--torchcase-{self.name}"


SHARED_OPTIONS = (
    SharedOption("tests", "Run these pytest tests of the project's as cells.", "PATH", "repeated"),
    SharedOption("target", "In those tests, also compile what has this dotted name.", "GLOB", "repeated"),
    SharedOption("mode", "Run only these modes.", "GLOB", "repeated"),
    SharedOption("device", "Run only on these devices.", "NAME", "repeated"),
    SharedOption("python", "Run under this interpreter.", "EXE", "repeated"),
    SharedOption("require", "Fail without this device, mode or `dependencies`.", "WHAT", "repeated"),
    SharedOption("label", "Name this environment in the results.", "NAME"),
    SharedOption("out", "Write results.json, comment.md and report.html here.", "DIR"),
    SharedOption("retries", "Rerun a failed cell up to N times.", "N", "count"),
    SharedOption("fresh", "Start a new interpreter for each cell.", kind="switch"),
    SharedOption("shard", "Run one part of the cases.", "I/N"),
    SharedOption("durations-from", "Balance shards by these results.", "RESULTS", "repeated"),
    SharedOption("ciflow", "Select by ciflow label, beside ciflow/default.", "NAME", "repeated"),
    SharedOption("no-default-ciflow", "Leave ciflow/default out unless it is named.", kind="switch"),
)
