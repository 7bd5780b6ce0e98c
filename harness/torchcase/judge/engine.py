"""`Engine.run` takes a program and a mode to a cell. Everything that runs a cell goes through it."""

import shlex
import time
from dataclasses import asdict
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from torchcase.case.declaration import Target
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.words import as_finding
from torchcase.execute.foreground import Foreground
from torchcase.execute.machine import Machine
from torchcase.judge import caveats, obstacles, stages
from torchcase.judge.causes import causes
from torchcase.judge.installation import broken_installation
from torchcase.judge.obstacles import CellObstacle
from torchcase.judge.trial import Examined, Trial
from torchcase.judge.verdict import Judgement, checks_not_run, judge
from torchcase.modes import eager_mode
from torchcase.plan.cells import Planned
from torchcase.plan.requirements import Required
from torchcase_reports.formats.results import FAILED, PASSED, Attempt, Cell


class Engine:
    def __init__(self, machine: Machine, required: Required | None = None, retries: int = 0) -> None:
        self.machine = machine
        self._required = required or Required()
        self._retries = retries
        # The latest trial only: a case's cells come together, and a reference can be large.
        self._latest: tuple[object, Trial] | None = None

    def run(
        self, planned: Planned, eager_is_selected: bool = False, foreground: Foreground | None = None
    ) -> Cell:
        """If `eager_is_selected`, the eager cell will report a failure of the reference, so this need not."""
        cells = [self._timed(planned, eager_is_selected, foreground)]
        while (
            len(cells) <= self._retries and cells[-1].verdict in FAILED and not cells[-1].broken_environment
        ):
            if planned.mode.is_eager or cells[-1].verdict == "error":
                self._latest = None
            cells.append(self._timed(planned, False, foreground))
        return cells[0] if len(cells) == 1 else _after_retries(cells)

    def lacks_reference(self, planned: Planned) -> bool:
        """Whether the cell could run, but for a failure in eager."""
        return not (planned.mode.is_eager or self._obstacle(planned) or self._trial(planned).has_reference)

    def _timed(self, planned: Planned, eager_is_selected: bool, foreground: Foreground | None) -> Cell:
        started = time.monotonic()
        if obstacle := self._obstacle(planned):
            cell = self._stopped(planned, obstacle)
        elif planned.mode.is_eager or self._trial(planned).has_reference:
            cell = self._conclude(planned, self._trial(planned).examine(planned.mode, foreground))
        else:
            cell = self._stopped(planned, self._missing_reference(planned, eager_is_selected))
        return replace(cell, duration=round(time.monotonic() - started, 3))

    def _missing_reference(self, planned: Planned, eager_is_selected: bool) -> CellObstacle:
        eager = replace_fields(planned, mode=eager_mode())
        cell = self._conclude(eager, self._trial(planned).examine(eager.mode))
        if cell.verdict in ("error", "unsupported"):
            return CellObstacle(cell.verdict, cell.reason, cell.broken_environment, output=cell.output)
        reason = f"eager gives no reference; see {cell.id}"
        if cell.verdict != "fail" or (eager_is_selected and self._obstacle(eager) is None):
            return CellObstacle("skipped", reason, no_reference=True)
        # No eager cell will carry the failure, so this one must.
        return CellObstacle("error", f"{reason}: {cell.findings[0].message}")

    def _conclude(self, planned: Planned, examined: Examined) -> Cell:
        obstacle = obstacles.in_answer(planned, examined, self._required)
        if obstacle := obstacle or broken_installation(self.machine, planned, examined, self._required):
            return self._stopped(planned, obstacle)
        weighed, answer = examined.weighed, examined.observation.answer
        header, target, graphs = planned.case.header, self._target(planned), answer.graphs
        ignored = {entry.check: entry.reason for entry in header.ignore if entry.applies_to(target)}
        omissions = [
            *weighed.omissions,
            *(Omission(name, f"ignored: {why}") for name, why in ignored.items()),
        ]
        not_compared = tuple(caveats.not_compared(omissions))
        differences = causes(weighed.differences)
        judgement = self._judge(planned, differences, checks_not_run(planned.mode, ignored, not_compared))
        reference = self._trial(planned).reference.answer if not planned.mode.is_eager else answer
        return replace(
            self._blank(planned),
            verdict=judgement.verdict,
            findings=judgement.findings,
            unmatched_known=judgement.unmatched,
            not_compared=not_compared,
            ignored=tuple(ignored),
            warnings=(*weighed.warnings, *caveats.warnings(planned, answer, reference, bool(differences))),
            notes=tuple(weighed.notes),
            graphs=graphs.count if graphs else None,
            graph_breaks=len(graphs.breaks) if graphs else None,
            min_graphs=header.min_graphs if graphs else None,
            cache_hits=graphs.cache_hits if graphs and planned.mode.is_second_run else None,
            output=examined.observation.output,
        )

    def _judge(self, planned: Planned, differences: list[Difference], not_run: frozenset[str]) -> Judgement:
        mode, target = planned.mode, self._target(planned)
        known = [entry for entry in planned.case.header.known if entry.applies_to(target)]

        def judged(staged: list[Difference]) -> Judgement:
            return judge([as_finding(found, mode.side) for found in staged], known, not_run)

        judgement = judged(stages.with_certain_stages(differences, mode))
        # The earlier stages cost a process each, so only a new failure pays for them.
        if judgement.verdict != "fail" or mode.is_eager:
            return judgement
        trial = self._trial(planned)
        return judged(stages.with_stages(differences, mode, lambda rung: trial.examine_rung(rung, of=mode)))

    def _obstacle(self, planned: Planned) -> CellObstacle | None:
        return obstacles.before_running(self.machine, planned, self._target(planned), self._required)

    def _trial(self, planned: Planned) -> Trial:
        key = (planned.case.path, planned.device, planned.interpreter)
        if self._latest is None or self._latest[0] != key:
            self._latest = key, Trial(self.machine, planned.case, planned.interpreter, self._target(planned))
        return self._latest[1]

    def _target(self, planned: Planned) -> Target:
        facts = self.machine.facts(planned.interpreter, packages=planned.case.package_names).facts
        return Target(planned.mode.name, planned.device, facts.torch, facts.packages)

    def _stopped(self, planned: Planned, obstacle: CellObstacle) -> Cell:
        return replace(self._blank(planned), **asdict(obstacle))

    def _blank(self, planned: Planned) -> Cell:
        case, target = planned.case, self._target(planned)
        return Cell(
            case=case.name,
            mode=planned.mode.name,
            device=planned.device,
            torch=target.torch,
            verdict="error",
            label=planned.interpreter.label,
            title=case.title,
            issues=case.issues,
            tags=case.header.tags,
            packages=dict(target.packages),
            rerun=_rerun_command(planned),
        )


def _after_retries(cells: list[Cell]) -> Cell:
    first, last = cells[0], cells[-1]
    shown = last if last.fails_run else first
    return replace(
        shown,
        verdict="flaky" if last.verdict in PASSED else shown.verdict,
        attempts=tuple(Attempt(cell.verdict, cell.findings, cell.reason, cell.duration) for cell in cells),
        duration=sum(cell.duration for cell in cells),
    )


def _rerun_command(planned: Planned) -> str:
    name = planned.case.name
    path = f"./{name}" if name.startswith("-") else name
    device = () if planned.device == "cpu" else ("--device", planned.device)
    return shlex.join(
        ["torchcase", "run", path, "--mode", planned.mode.name, *device, *planned.interpreter.flags]
    )
