"""Implements `torchcase bot summarize`: a cases job's step summary, and annotations on the failing files."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchcase_reports.bot.github.actions import ActionStep, annotation
from torchcase_reports.formats.params import params_suffix
from torchcase_reports.formats.results import Cell, Finding, is_test_id
from torchcase_reports.formats.results_file import read_results
from torchcase_reports.render.comment import render_comment
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.inputs import CiJob, Run

# GitHub drops a summary of more than 1 MiB. This leaves room for the line above it.
MAX_SUMMARY = 2**20 - 2**10
MAX_ANNOTATION = 4_000
_FOOTER = "This job has no baseline to compare with. The pull request's comment says which failures are new."


def summarize(step: ActionStep, path: Path) -> None:
    if not path.exists():
        step.append("GITHUB_STEP_SUMMARY", "## ❌ No results\n\nThe run ended early. The job's log says why.")
        return
    results = read_results(path)
    outcome = triage(Run((CiJob(results.job, files=(results,)),), results.commit))
    footer = _FOOTER if outcome.failures and results.base_commit else ""
    step.append("GITHUB_STEP_SUMMARY", render_comment(outcome, footer=footer, limit=MAX_SUMMARY))
    for line in _annotations(step.root, results.cells):
        print(line)


def _annotations(root: Path, cells: Iterable[Cell]) -> Iterator[str]:
    """Yield one annotation for each failing case, since GitHub shows only ten errors of a step."""
    for case, failed in grouped((cell.case, cell) for cell in cells if cell.fails_run).items():
        message = "\n".join(line for cell in failed for line in _lines(cell))[:MAX_ANNOTATION]
        title = f"{case}: {', '.join(dict.fromkeys(cell.mode for cell in failed))}"
        file = case.partition("::")[0] if is_test_id(case) else case
        lines = (line for cell in failed for finding in cell.findings for line in _lines_in(file, finding))
        line = next(lines, 0) or _model_line(root / file)
        yield annotation("error", message, file=file, line=line, title=title[:250])


def _lines(cell: Cell) -> Iterator[str]:
    yield f"{cell.verdict.upper()} {cell.mode} {cell.device}{params_suffix(cell.params)}, torch {cell.torch}"
    yield from (f"  {finding.check}: {finding.message}" for finding in cell.findings if not finding.known)
    yield from (f"  no longer seen: {entry.check}: {entry.match}" for entry in cell.unmatched_known)
    if cell.reason:
        yield f"  {cell.reason}"
    if cell.rerun:
        yield f"  rerun: {cell.rerun}"


def _lines_in(file: str, finding: Finding) -> list[int]:
    """List the file's lines in the finding's traceback, the innermost first, and then that of its site."""
    text = f"{finding.site}\n{finding.detail if finding.check == 'raises' else ''}"
    return [int(line) for line in re.findall(rf"(?m)^{re.escape(file)}:(\d{{1,9}})\b", text)[::-1]]


def _model_line(file: Path) -> int:
    try:
        lines = file.read_bytes().splitlines() if file.is_file() else []
    except OSError:
        return 1
    return next((n for n, line in enumerate(lines, 1) if re.match(rb"(def |class )?model\b", line)), 1)
