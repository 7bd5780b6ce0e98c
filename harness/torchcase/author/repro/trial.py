"""Runs a cell to learn its findings, and a script to see that it shows one."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from torchcase.author.repro.script import ReproScript
from torchcase.case.declaration import Case
from torchcase.execute.toolchain import worker_environment
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import PlannedCell, Results
from torchcase_reports.formats.results_file import read_results

# Two fresh interpreters and a cold compiler come on top of the case's own limit.
_START_UP_SECONDS = 180


def run_cell(cell: PlannedCell, python: Path) -> Results:
    with tempfile.TemporaryDirectory(prefix="torchcase-") as folder:
        command = [sys.executable, "-m", "torchcase", "run", cell.id, "--mode", cell.mode]
        command += ["--device", cell.device, "--python", str(python), "--out", folder]
        done = subprocess.run(command, capture_output=True, check=False)
        file = Path(folder, "results.json")
        if not file.exists():
            said = (done.stderr or done.stdout).decode(errors="replace").strip().removeprefix("torchcase: ")
            raise UserError(said or f"{cell.id}: the run ended with status {done.returncode}.")
        return read_results(file)


def why_not_shown(script: ReproScript, case: Case, root: Path, python: Path) -> str | None:
    """None if the script fails in the way that it is meant to."""
    with tempfile.TemporaryDirectory(prefix="torchcase-") as folder:
        file = Path(folder, "repro.py")
        file.write_text(script.text, encoding="utf-8")
        try:
            done = subprocess.run(
                [python, file],
                cwd=root,
                env=worker_environment(python, {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=2 * case.header.timeout + _START_UP_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return "it did not end"
    errors = done.stderr.decode(errors="replace")
    if not done.returncode:
        return "it passes"
    last = next(iter(re.findall(r"^[\w.]*(?:Error|Exception)\b.*", errors, re.MULTILINE)[-1:]), "")
    could_not_start = last.startswith("ModuleNotFoundError") and script.evidence != "ModuleNotFoundError"
    if re.search(script.evidence, errors) and not could_not_start:
        return None
    return f"it fails in another way ({last or f'status {done.returncode}'})"
