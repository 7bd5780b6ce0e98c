"""Describes one cell's result in plain text, for a terminal or a JUnit file."""

import re
import textwrap
from collections.abc import Sequence

from torchcase_reports.formats.locate_command import locate_command
from torchcase_reports.formats.results import Cell, Finding, Verdict
from torchcase_reports.render import wording

STYLES: dict[Verdict, str] = {
    "pass": "green",
    "known": "yellow",
    "flaky": "yellow",
    "fail": "bold red",
    "fixed": "bold magenta",
    "error": "bold red",
    "skipped": "dim",
    "unsupported": "dim",
}
# Longer text is shortened here, and whole in results.json.
_MAX_WIDTH = 1000
_MAX_DETAIL_LINES = 30
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def heading(cell: Cell) -> str:
    torch = f"torch {cell.torch.partition('+')[0]}" if cell.torch else ""
    return printable("  ".join(filter(None, (cell.program, cell.mode, cell.device, torch))))


def explanation(cell: Cell) -> str:
    """Returns why the cell has its verdict, and what to do next."""
    lines = cell.reason.splitlines()
    if cell.verdict == "unsupported" and cell.broken_environment:
        lines[-1] += ", and --require asks for it"
    lines += findings_text(cell.findings).splitlines()
    lines += [f"no longer found: {entry.check} matching {entry.match!r}" for entry in cell.unmatched_known]
    if cell.verdict == "fixed":
        lines.append("if the bug is fixed, record that with: torchcase bless")
    if cell.rerun:
        lines.append(f"rerun: {cell.rerun}")
    if command := locate_command(cell):
        lines.append(f"find the cause: {command}  # or: shrink -o FILE")
    return printable("\n".join(lines))


def findings_text(findings: Sequence[Finding]) -> str:
    lines = []
    one_stage = len({(finding.stage, finding.ruled_out) for finding in findings}) == 1
    for finding in findings:
        check = f"{finding.check} (known)" if finding.known else finding.check
        lines.append(f"{check}: {_clipped(finding.message)}")
        lines += textwrap.indent(_clipped_detail(finding.detail), "  ").splitlines()
        if finding.stage and not one_stage:
            lines.append(f"  {_stage(finding)}")
    if one_stage and findings[0].stage:
        lines.append(_stage(findings[0]))
    return printable("\n".join(lines))


def printable(text: str) -> str:
    """Escapes whatever in a program's text could steer a terminal, or a CI runner that reads its log."""
    escaped = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1\\:", escaped).replace("##[", "##\\[")


def _clipped(line: str) -> str:
    """Shortens a long line in the middle. Its end stays, where a message names the source line."""
    if len(line) <= _MAX_WIDTH:
        return line
    tail = _MAX_WIDTH // 4
    gap = f" [{len(line) - _MAX_WIDTH:,} more characters in results.json] "
    return line[: _MAX_WIDTH - tail] + gap + line[-tail:]


def _clipped_detail(detail: str) -> str:
    """Shortens a long detail in the middle. Its end stays, where the traceback is."""
    lines, half = [_clipped(line) for line in detail.splitlines()], _MAX_DETAIL_LINES // 2
    if len(lines) > _MAX_DETAIL_LINES + 1:
        lines[half:-half] = [f"[{len(lines) - _MAX_DETAIL_LINES:,} more lines in results.json]"]
    return "\n".join(lines)


def _stage(finding: Finding) -> str:
    ruled_out = f" (not in {', '.join(finding.ruled_out)})" if finding.ruled_out else ""
    return f"first appears in: {wording.stage(finding.stage)}{ruled_out}"
