"""Runs the script that `repro` has written, to see that it shows its finding."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from torchcase.execute.machine import Machine
from torchcase.execute.toolchain import worker_environment
from torchcase.explore.repro.case_source import CaseSource
from torchcase.explore.repro.script import ReproScript, write_script
from torchcase.explore.repro.site_hooks import NOT_REACHED
from torchcase.plan.cells import Planned
from torchcase_reports.formats.results import Cell, Finding

# Two fresh interpreters and a cold compiler come on top of the case's own limit.
_START_UP_SECONDS = 180


def verified_script(
    planned: Planned, program: CaseSource, cell: Cell, finding: Finding, machine: Machine
) -> tuple[ReproScript, str | None]:
    """Writes the script and runs it. Returns it, and why it does not show the finding, if so."""
    script = write_script(planned.case, program, cell, finding)
    if (problem := _why_not_shown(script, planned, machine)) is None:
        return script, None
    fuller = write_script(planned.case, program, cell, finding, fallback=True)
    if fuller != script and _why_not_shown(fuller, planned, machine) is None:
        return fuller, None
    return script, problem


def _why_not_shown(script: ReproScript, planned: Planned, machine: Machine) -> str | None:
    """Runs the script, and says what it did instead of failing as it is meant to, if anything."""
    python = planned.interpreter.executable
    inherited = worker_environment(python, {}).get("PYTHONPATH")
    paths = os.pathsep.join(
        map(str, filter(None, (*machine.import_paths, inherited, planned.case.path.parent)))
    )
    with tempfile.TemporaryDirectory(prefix="torchcase-") as folder:
        file = Path(folder, "repro.py")
        file.write_text(script.text, encoding="utf-8")
        try:
            done = subprocess.run(
                [python, file],
                cwd=machine.root,
                # With empty graph caches, as the cell had.
                env=worker_environment(python, {"TORCHINDUCTOR_CACHE_DIR": folder, "PYTHONPATH": paths}),
                stdin=subprocess.DEVNULL,
                # pytest reports a test's failure there.
                stdout=subprocess.PIPE if planned.case.suite else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=2 * planned.case.header.timeout + _START_UP_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return "it did not end"
    errors = ((done.stdout or b"") + done.stderr).decode(errors="replace")
    if not done.returncode:
        return "it passes"
    last = next(iter(re.findall(r"^[\w.]*(?:Error|Exception)\b.*", errors, re.MULTILINE)[-1:]), "")
    could_not_start = last.startswith("ModuleNotFoundError") and script.evidence != "ModuleNotFoundError"
    # An AssertionError before the comparison is the program's own.
    stopped_early = done.returncode == NOT_REACHED and script.evidence == "AssertionError"
    if re.search(script.evidence, errors) and not (could_not_start or stopped_early):
        return None
    return f"it fails in another way ({last or f'status {done.returncode}'})"
