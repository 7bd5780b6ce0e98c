"""Takes one planned cell to its verdict."""

import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace as replace_fields
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace
from packaging.requirements import Requirement

from torchcase.case.declaration import Target, device_type, is_satisfied
from torchcase.checks.by_design import checks_left_out
from torchcase.checks.comparison import Difference
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Answer
from torchcase.judge import stages
from torchcase.judge.causes import causes
from torchcase.judge.guards import broken_installation
from torchcase.judge.trial import Examined, Trial
from torchcase.judge.verdict import judge
from torchcase.modes.names import DEPENDENCIES, EAGER
from torchcase.plan.cells import Planned
from torchcase_reports.formats.results import FAILED, PASSED, Attempt, Cell, Finding, NotCompared, cell_id
from torchcase_reports.settings.tables import find_line


class Engine:
    def __init__(self, machine: Machine, required: Collection[str] = (), retries: int = 0) -> None:
        self.machine = machine
        self._required = required
        self._retries = retries
        # The latest trial only: a case's cells come together, and a reference can be large.
        self._trial: tuple[object, Trial] | None = None

    def run(self, planned: Planned, eager_is_selected: bool = True) -> Cell:
        cells = [self._timed(planned, eager_is_selected)]
        while (
            cells[-1].verdict in FAILED and not cells[-1].broken_environment and len(cells) <= self._retries
        ):
            if planned.mode == EAGER or cells[-1].verdict == "error":
                self._trial = None
            cells.append(self._timed(planned, eager_is_selected=False))
        first, last = cells[0], cells[-1]
        if len(cells) == 1:
            return last
        attempts = tuple(Attempt(cell.verdict, cell.findings, cell.reason, cell.duration) for cell in cells)
        shown = (
            replace(first, verdict="flaky") if last.verdict in PASSED else last if last.fails_run else first
        )
        return replace(shown, attempts=attempts, duration=sum(cell.duration for cell in cells))

    def trial(self, planned: Planned) -> Trial:
        key = (planned.case.path, planned.device, planned.interpreter)
        if self._trial is None or self._trial[0] != key:
            self._trial = key, Trial(self.machine, planned.case, planned.interpreter, self._target(planned))
        return self._trial[1]

    def obstacle(self, planned: Planned) -> Cell | None:
        """The cell's result, if it cannot or should not run here."""
        case, facts = planned.case, self.machine.facts(planned.interpreter)
        if facts.error:
            reason = f"{planned.interpreter.executable}: {facts.error}. Check it with `torchcase doctor`."
            return self._cell(planned, verdict="error", reason=reason, broken_environment=True)
        target = self._target(planned)
        if skip := next((entry for entry in case.header.skip if entry.applies_to(target)), None):
            return self._cell(planned, verdict="skipped", reason=skip.reason)
        device = self.machine.facts(planned.interpreter, planned.device)
        if device.error:
            return self._error(planned, device)
        if device.unsupported:
            required = planned.device in self._required or device_type(planned.device) in self._required
            return self._unsupported(planned, device.unsupported, required)
        for text in case.dependencies:
            marker = Requirement(text).marker
            python = {"python_full_version": facts.python, "python_version": facts.python.rpartition(".")[0]}
            if (marker is None or marker.evaluate(python)) and not is_satisfied(text, target.packages):
                return self._unsupported(planned, f"{text} is not installed", DEPENDENCIES in self._required)
        return None

    def conclude(self, planned: Planned, examined: Examined) -> Cell:
        observation, weighed = examined.observation, examined.weighed
        answer, header, target = observation.answer, planned.case.header, self._target(planned)
        if answer.error:
            return replace(self._error(planned, answer), output=observation.output)
        if answer.unsupported:
            return self._unsupported(planned, answer.unsupported, self._requires_mode(planned))
        if problem := broken_installation(self.machine, planned, examined):
            if problem.is_missing_feature:
                return self._unsupported(planned, problem.reason, self._requires_mode(planned))
            return self._cell(planned, verdict="error", reason=problem.reason, broken_environment=True)
        if not answer.reached_device and not weighed.differences:
            reason = (
                f'no tensor reached {planned.device}. If the case is for the CPU only, set devices = ["cpu"].'
            )
            return self._cell(planned, verdict="error", reason=f"{planned.case.name}: {reason}")

        differences = causes(weighed.differences)
        known = [entry for entry in header.known if entry.applies_to(target)]
        ignored = {entry.check: entry.reason for entry in header.ignore if entry.applies_to(target)}
        not_run = {*checks_left_out(planned.mode), *ignored}
        not_run |= {entry.check for entry in weighed.not_compared if entry.check == "expect"}
        judgement = judge(_findings(differences, staged=False), known, not_run)
        if judgement.verdict == "fail" and planned.mode != EAGER:
            judgement = judge(_findings(self._staged(planned, differences), staged=True), known, not_run)
        graphs = answer.graphs
        return self._cell(
            planned,
            verdict=judgement.verdict,
            findings=judgement.findings,
            unmatched_known=judgement.unmatched,
            not_compared=_summed_up(
                [
                    *weighed.not_compared,
                    *(NotCompared(check, f"ignored: {why}") for check, why in ignored.items()),
                ]
            ),
            ignored=tuple(ignored),
            warnings=(
                *weighed.warnings,
                *_warnings(planned, answer, self.trial(planned).reference.answer, bool(differences)),
            ),
            notes=tuple(weighed.notes),
            graphs=graphs and graphs.count,
            graph_breaks=graphs and len(graphs.breaks),
            min_graphs=header.min_graphs if graphs else None,
            output=observation.output,
        )

    def _timed(self, planned: Planned, eager_is_selected: bool) -> Cell:
        started = time.monotonic()
        cell = self.obstacle(planned) or self._attempt(planned, eager_is_selected)
        return replace(cell, duration=round(time.monotonic() - started, 3))

    def _attempt(self, planned: Planned, eager_is_selected: bool) -> Cell:
        trial = self.trial(planned)
        if planned.mode == EAGER or trial.has_reference:
            return self.conclude(planned, trial.examine(planned.mode))
        eager = replace_fields(planned, mode=EAGER)
        cell = self.conclude(eager, trial.examine(EAGER))
        if cell.verdict in ("error", "unsupported"):
            return replace(cell, mode=planned.mode, rerun=_rerun_command(planned))
        reason = f"eager gives no reference; see {cell_id(planned.case.name, EAGER, planned.device)}"
        if cell.verdict != "fail" or (eager_is_selected and self.obstacle(eager) is None):
            return self._cell(planned, verdict="skipped", reason=reason, no_reference=True)
        # No eager cell will carry the failure, so this one must.
        return self._cell(planned, verdict="error", reason=f"{reason}: {cell.findings[0].message}")

    def _staged(self, planned: Planned, differences: list[Difference]) -> list[Difference]:
        trial = self.trial(planned)
        return stages.with_stages(
            differences, planned.mode, lambda mode: trial.examine(mode, rung_of=planned.mode)
        )

    def _target(self, planned: Planned) -> Target:
        facts = self.machine.facts(planned.interpreter, packages=planned.case.package_names)
        return Target(planned.mode, planned.device, facts.torch, facts.packages)

    def _requires_mode(self, planned: Planned) -> bool:
        return any(fnmatchcase(planned.mode, pattern) for pattern in self._required)

    def _unsupported(self, planned: Planned, reason: str, required: bool) -> Cell:
        return self._cell(planned, verdict="unsupported", reason=reason, broken_environment=required)

    def _error(self, planned: Planned, answer: Answer) -> Cell:
        case, word = planned.case, answer.header_word
        in_header = word and any(word in text for text in case.header_lines.values())
        place = f"{case.name}:{find_line(case.header_lines, word)}: " if in_header else f"{case.name}: "
        is_syntax = answer.error.startswith("line ")
        reason = f"{case.name}:{answer.error.removeprefix('line ')}" if is_syntax else place + answer.error
        return self._cell(planned, verdict="error", reason=reason)

    def _cell(self, planned: Planned, **outcome: Any) -> Cell:
        case, target = planned.case, self._target(planned)
        return Cell(
            case=case.name,
            mode=planned.mode,
            device=planned.device,
            torch=target.torch,
            label=planned.interpreter.label,
            title=case.title,
            issues=case.issues,
            tags=case.header.tags,
            packages=dict(target.packages),
            rerun=_rerun_command(planned),
            **outcome,
        )


def _findings(differences: Sequence[Difference], staged: bool) -> list[Finding]:
    """Without the ladder, only an export step is certain."""
    certain = ("export", "save", "load", "unflatten", "aoti")
    return [
        Finding(
            found.check,
            found.message,
            found.detail,
            found.symptom,
            found.stage * (staged or found.stage in certain),
        )
        for found in differences
    ]


def _warnings(planned: Planned, answer: Answer, reference: Answer, has_findings: bool) -> Iterator[str]:
    """The ways in which a cell can pass having tested less than it seems to."""
    graphs = answer.graphs
    if graphs and not graphs.count and not has_findings and planned.case.header.min_graphs != 0:
        yield "no graph was captured, so the compiler was not tested"
    for cause in graphs.fallbacks if graphs else ():
        yield f"{cause}, so some code ran uncompiled"
    if planned.mode != EAGER and reference.compiles_itself:
        yield "the case calls torch.compile itself, so the reference is not purely eager"
    if not answer.calls and not has_findings and len(reference.calls) > 1:
        yield "export raised as the first call does, so the later calls were not made"


def _summed_up(entries: Sequence[NotCompared], limit: int = 3) -> tuple[NotCompared, ...]:
    by_check: dict[str, list[str]] = {}
    for entry in dict.fromkeys(entries):
        by_check.setdefault(entry.check, []).append(entry.reason)
    return tuple(
        NotCompared(check, reason)
        for check, reasons in by_check.items()
        for reason in reasons[:limit] + [f"{len(reasons) - limit} more places"] * (len(reasons) > limit)
    )


def _rerun_command(planned: Planned) -> str:
    name = planned.case.name
    device = ("--device", planned.device) * (planned.device != "cpu")
    path = f"./{name}" if name.startswith("-") else name
    return shlex.join(["torchcase", "run", path, "--mode", planned.mode, *device, *planned.interpreter.flags])
