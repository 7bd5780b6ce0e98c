"""Words a finding and its script as Markdown for PyTorch's tracker."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from torchcase.case.declaration import Case
from torchcase.checks.base.words import shorten
from torchcase.explore.repro.script import EMULATED, is_for_a_gpu
from torchcase_reports.formats.results import EAGER, Cell, Environment, Finding
from torchcase_reports.render import markdown, wording

_NEEDS_PROJECT = "It runs one test of the reporter's project, from that project's root."
_SHORTENED = "Its paths were shortened afterwards, and name files that only the reporter has."


@dataclass(frozen=True)
class IssueDetails:
    """All that a report says besides its script."""

    case: Case
    cell: Cell
    finding: Finding
    environment: Environment
    # The releases on which a run showed the finding.
    seen_on: Iterable[str]
    # What `locate` says, if it ran.
    location: Sequence[str] = ()


@dataclass(frozen=True)
class ScriptRun:
    """What came of running the script."""

    # Why it does not show the finding. None if it does.
    problem: str | None


def issue_text(details: IssueDetails, script: str, tried: ScriptRun | None, root: Path) -> str:
    case, cell, finding = details.case, details.cell, details.finding
    tag = f"[{markdown.text(finding.stage)}] " if finding.stage else ""
    ruled_out = f", and not in {', '.join(finding.ruled_out)}" if finding.ruled_out else ""
    stage = (
        f" It first appears in {markdown.text(wording.stage(finding.stage) + ruled_out)}."
        if finding.stage
        else ""
    )
    paragraphs = [
        f"# {tag}{markdown.text(case.title.rstrip('.') or shorten(finding.message))}",
        "### 🐛 Describe the bug",
        _claim(cell, tried, stage),
        *((EMULATED,) if is_for_a_gpu(cell, finding) else ()),
        _fenced(script, "python"),
        *((_NEEDS_PROJECT,) if case.suite else ()),
        *((_SHORTENED,) if _without_private_paths(script, root) != script else ()),
        "The error:" if cell.mode == EAGER else "The difference from eager:",
        _fenced(f"{finding.check}: {finding.message}\n{finding.detail}"),
        *(
            ("Bisecting the operators gives:", _fenced("\n".join(details.location)))
            if details.location
            else ()
        ),
        *(f"Related: {markdown.code(issue)}" for issue in case.issues),
        "### Versions",
        _releases(details),
        _fenced(_environment(details.environment, cell)),
    ]
    return _without_private_paths("\n\n".join(paragraphs) + "\n", root)


def _claim(cell: Cell, tried: ScriptRun | None, stage: str) -> str:
    """Says that the script fails only if it was seen to."""
    where = f"in mode {markdown.code(cell.mode)} on {markdown.text(cell.device)}"
    if tried and tried.problem is None:
        return f"This script fails {where}.{stage}"
    caveat = f"does not show it: {markdown.text(tried.problem)}" if tried else "has not been run"
    return f"This bug was seen {where}.{stage} The script below was made from that program, and {caveat}."


def _releases(details: IssueDetails) -> str:
    recorded = {
        entry.torch: None
        for entry in details.case.header.known
        if entry.torch
        and entry.describes(details.finding)
        and fnmatchcase(details.cell.mode, entry.mode or "*")
    }
    text = f"Seen on torch {', '.join(map(markdown.code, dict.fromkeys(details.seen_on)))}."
    return (
        f"{text} Earlier runs have recorded it for torch {', '.join(map(markdown.code, recorded))}."
        if recorded
        else text
    )


def _environment(environment: Environment, cell: Cell) -> str:
    versions = {
        "PyTorch": environment.torch,
        "Triton": cell.packages.get("triton"),
        "Python": environment.python,
        "Platform": environment.platform,
        "C++ compiler": environment.compiler,
        "Vector instructions": environment.vector_isa,
    }
    return "\n".join(f"{name}: {value}" for name, value in versions.items() if value)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _without_private_paths(text: str, root: Path) -> str:
    for folder, short in ((root, "."), (Path.home(), "~")):
        if folder.name:
            text = re.sub(rf"(?<![\w.]){re.escape(str(folder))}(?![\w.-])", short, text)
    return text
