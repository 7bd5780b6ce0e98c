"""Lists the options that `torchcase run` and pytest share. `--NAME` is pytest's `--torchcase-NAME`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class SharedOption:
    """An option that `torchcase run` passes on to pytest."""

    # A name with dashes in front is pytest's own option. One without is ours, and gets a prefix in pytest.
    name: str
    help: str
    metavar: str = ""
    kind: Literal["text", "repeated", "count", "switch"] = "text"

    @property
    def flag(self) -> str:
        return self.name if self.name.startswith("-") else f"--{self.name}"

    @property
    def pytest_flag(self) -> str:
        return self.name if self.name.startswith("-") else f"--torchcase-{self.name}"


TORCHCASE_OPTIONS = (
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
PYTEST_OPTIONS = (
    SharedOption("-k", "Run the cells whose id matches.", "EXPRESSION", "repeated"),
    SharedOption("-m", "Run the cases with this tag, or a pytest marker expression.", "TAG", "repeated"),
    SharedOption("-n", "Run on N workers.", "N", "repeated"),
    SharedOption("-x", "Stop at the first failure.", kind="switch"),
    SharedOption("--maxfail", "Stop after N failures.", "N", "repeated"),
    SharedOption("--lf", "Run what failed last time.", kind="switch"),
    SharedOption("--ff", "Run what failed last time first.", kind="switch"),
    SharedOption("--junitxml", "Also write JUnit XML.", "FILE", "repeated"),
    SharedOption("--tx", "Add an xdist worker, such as ssh=HOST//chdir=CHECKOUT.", "SPEC", "repeated"),
    SharedOption("--collect-only", "List the cells and stop.", kind="switch"),
)
