"""Turns cells, JUnit tests and failed jobs into `Outcome`s, so that triage treats them alike."""

import re
from collections import Counter

from torchcase_reports.formats.junit import Problem
from torchcase_reports.formats.results import FAILED, Attempt, Cell, Finding, Results
from torchcase_reports.formats.volatile import is_bare
from torchcase_reports.triage.inputs import ResultFile
from torchcase_reports.triage.record import Outcome
from torchcase_reports.triage.symptoms import is_exit_code_only

_STACK_FRAME = re.compile(r"(?:at \S|File \"|\.\.\. \d+ more)")
# As pytest's long and short tracebacks name a function, and Python's own.
_PYTHON_FRAME = re.compile(r"(?:(?:async )?def |\S+\.py:\d+: in |File \".*\", line \d+, in )([\w<>]+)")
# Java's and JavaScript's, past the frames of the test framework's own asserts.
_FRAME_FROM_INSIDE = re.compile(
    r"at (?!org\.junit|junit\.|org\.opentest4j|org\.hamcrest|org\.assertj)([^\s(]+) ?\("
)
_SAYS_NOTHING = re.compile(r"(?i)\W*(?:(?:test|collection|setup|teardown|failed|failure|error)\W*){0,4}")


def file_outcomes(file: ResultFile, job: str, url: str) -> list[Outcome]:
    if isinstance(file, Results):
        return [_cell_outcome(cell, job, url) for cell in file.cells]
    seen: Counter[str] = Counter()
    outcomes = []
    for test in file.tests:
        findings = tuple(map(_junit_finding, test.problems))
        attempts = (findings,) if findings else ()
        outcomes.append(
            Outcome("junit", test.id, test.verdict, job, url, attempts, test.reason, repeat=seen[test.id])
        )
        seen[test.id] += 1
    return outcomes


def job_outcome(name: str, url: str = "", kind: str = "job", reason: str = "") -> Outcome:
    """Describe a job that failed or is missing as one failed test, so that the same rules apply to it."""
    finding = Finding(kind.replace("_", " "), reason)
    return Outcome("job", name or "(unnamed job)", "fail", name, url, ((finding,),))


def _cell_outcome(cell: Cell, job: str, url: str) -> Outcome:
    # The cell itself is its last attempt.
    failed_last = cell.fails_run and cell.verdict != "flaky"
    earlier = cell.attempts[:-1] if failed_last else cell.attempts
    attempts = [_findings(attempt) for attempt in earlier if attempt.verdict in FAILED]
    has_new_finding = any(not finding.known for finding in cell.findings)
    is_flaky_without_attempts = cell.verdict == "flaky" and not attempts
    if failed_last or (is_flaky_without_attempts and has_new_finding):
        attempts.append(_findings(cell))
    return Outcome("cell", cell.id, cell.verdict, job, url, tuple(attempts), cell.reason, cell)


def _findings(run: Cell | Attempt) -> tuple[Finding, ...]:
    """List what failed. An error and a fixed bug become findings too, so all failures compare alike."""
    findings = [finding for finding in run.findings if not finding.known]
    if run.verdict == "fixed":
        entries = run.unmatched_known if isinstance(run, Cell) else ()
        bugs = [f"the known {entry.check} bug ({entry.match})" for entry in entries] or ["a known bug"]
        findings += [
            Finding("fixed", f"{bug} no longer shows; `torchcase bless` records that") for bug in bugs
        ]
    elif run.verdict in ("error", "unsupported") and (run.reason or not findings):
        findings.append(Finding("error", run.reason))
    return tuple(findings) or (Finding("fail", run.reason),)


def _junit_finding(problem: Problem) -> Finding:
    """Describe a JUnit failure as a finding. Where its message says little, the traceback fills in."""
    message = problem.message.strip()
    lines = [line.strip() for line in problem.text.splitlines() if line.strip()]
    raised = [line[1:].strip() for line in lines if line.startswith("E ")]
    if raised and re.search(r"\sE {3}", message):
        # pytest before 6 repeats the whole traceback as the message.
        message = "\n".join(raised)
    if _SAYS_NOTHING.fullmatch(message) or is_exit_code_only(message):
        said = raised or [line for line in lines if not _STACK_FRAME.match(line)]
        if not said:
            return Finding(problem.kind, message, problem.text, message)
        # Python ends a traceback with its cause, and Java and JavaScript begin with it.
        is_python = raised or "Traceback (most recent call last)" in problem.text
        from_end = is_python or is_exit_code_only(message)
        return Finding(problem.kind, said[-1] if from_end else said[0], problem.text, "\n".join(said))
    symptom = message
    if message.startswith(("assert ", "AssertionError")):
        # Two asserts in one test can both say `assert False`.
        symptom += "".join([f"\n{line[1:].strip()}" for line in lines if line.startswith("> ")][:1])
    if problem.type and problem.type not in message:
        message, symptom = f"{problem.type}: {message}", f"{problem.type}: {symptom}"
    return Finding(
        problem.kind, message, problem.text, symptom, origin=_origin(lines) if is_bare(message) else ""
    )


def _origin(lines: list[str]) -> str:
    """Name the last two functions of the traceback, and the statement that raised."""
    marked = [line[1:].strip() for line in lines if line.startswith("> ")]
    if innermost_first := [found[1] for line in lines if (found := _FRAME_FROM_INSIDE.match(line))]:
        return innermost_first[0]
    frames = [(index, found[1]) for index, line in enumerate(lines) if (found := _PYTHON_FRAME.match(line))]
    if not frames:
        return "".join(marked[-1:])
    below = lines[frames[-1][0] + 1 :][:1]
    statement = marked[-1:] if lines[frames[-1][0]].startswith(("def ", "async ")) else below
    return f"{' > '.join(name for _, name in frames[-2:])}: {''.join(statement)}"
