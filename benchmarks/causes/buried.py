"""The programs of `programs/`, each with a real bug of `cases/` somewhere inside."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from torchcase_reports.formats.results_file import read_results

PROGRAMS = Path(__file__).parent / "programs"
# The others show on 2.13.0.
ON_2_6_0 = ("diagonal_scatter_zero_grad",)


@dataclass(frozen=True)
class Program:
    path: Path
    interpreter: tuple[str, ...]

    @property
    def name(self):
        return self.path.stem.removeprefix("test_")

    @property
    def mode(self):
        listed = re.search(r'^# modes = \["eager", "(.+)"\]', self.path.read_text(), re.MULTILINE)
        return listed[1] if listed else "as_written"

    @property
    def target(self):
        test = re.search(r"^def (test_\w+)", self.path.read_text(), re.MULTILINE)
        return f"{self.path.name}::{test[1]}" if test else self.path.name

    @property
    def cell(self):
        return f"{self.target}::{self.mode}-cpu"

    @property
    def uses_library(self):
        return bool(re.search(r"^(from|import) nets", self.path.read_text(), re.MULTILINE))

    @property
    def lines_at_fault(self):
        """Empty for a bug that lies in no operator. A marked line counts for its whole statement."""
        marked = set()
        for path in self.path.parent.rglob("*.py"):
            lines = path.read_text().splitlines()
            for number, line in enumerate(lines, 1):
                if line.endswith(f"# At fault: {self.name}"):
                    is_closing = line.lstrip().startswith(")")
                    numbers = range(number - 2 * is_closing, number + 1)
                    marked |= {f"{path.relative_to(self.path.parent)}:{one}" for one in numbers}
        return marked

    def torchcase(self, *arguments):
        """Its output and its seconds."""
        started = time.monotonic()
        command = [sys.executable, "-m", "torchcase", *arguments, *self.interpreter]
        done = subprocess.run(command, cwd=self.path.parent, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr, time.monotonic() - started

    def findings(self, target):
        """What `torchcase run` says of a file, without what changes with the program. Eager must pass."""
        self.torchcase("run", *(["--tests"] if "::" in target else []), target, "--device", "cpu")
        cells = read_results(self.path.parent / "torchcase-results/results.json").cells
        if any(cell.mode == "eager" and cell.verdict != "pass" for cell in cells):
            return []
        return [_kind(finding) for cell in cells for finding in cell.findings]


def _kind(finding):
    raised = re.findall(r"(\w+) raised (\w+)", finding.message)
    return [finding.check, finding.aspect, finding.of_gradient, finding.stage, *map(list, raised)]


def lines_of_code(text):
    """Without blank lines, comments and the title."""
    code = re.sub(r'\A\s*""".*?"""', "", text, flags=re.DOTALL)
    return sum(1 for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#"))
