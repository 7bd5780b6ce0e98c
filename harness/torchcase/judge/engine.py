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
from torchcase.judge.blind_spots import BlindSpots
from torchcase.judge.causes import causes
from torchcase.judge.checker import Checker
from torchcase.judge.installation import broken_installation
from torchcase.judge.obstacles import CellObstacle
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.runs import Runs
from torchcase.judge.verdict import Judgement, judge
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.plan.cells import Planned
from torchcase.plan.requirements import Required
from torchcase.worker.protocol.answer import Answer
from torchcase_reports.formats.results import FAILED, PASSED, UNCHECKED, Attempt, Cell


class Engine:
    def __init__(self, machine: Machine, required: Required | None = None, retries: int = 0) -> None:
        self.machine = machine
        self._required = required or Required()
        self._retries = retries
        # The latest checker only: a case's cells come together, and a reference can be large.
        self._latest: tuple[object, Checker] | None = None

    def run(
        self,
        planned: Planned,
        eager_is_selected: bool = False,
        foreground: Foreground | None = None,
        earlier: Cell | None = None,
    ) -> Cell:
        """If `eager_is_selected`, the eager cell will report a failure of the reference, so this need not.

        `earlier` is the cell's failure, if this is a rerun.
        """
        cell = earlier
        for _ in range(self._retries + 1):
            if cell and (planned.mode.is_eager or cell.verdict == "error"):
                self._latest = None
            latest = self._timed(planned, eager_is_selected and not cell, foreground)
            cell = _after_retry(cell, latest) if cell else latest
            if latest.verdict not in FAILED or latest.broken_environment:
                break
        assert cell is not None
        return cell

    def lacks_reference(self, planned: Planned) -> bool:
        """Whether the cell could run, but for a failure in eager."""
        return not (planned.mode.is_eager or self._obstacle(planned) or self._checker(planned).has_reference)

    def _timed(self, planned: Planned, eager_is_selected: bool, foreground: Foreground | None) -> Cell:
        started = time.monotonic()
        if obstacle := self._obstacle(planned):
            return self._stopped(planned, obstacle)
        if planned.mode.is_eager or self._checker(planned).has_reference:
            cell = self._conclude(planned, self._checker(planned).check(planned.mode, foreground))
        else:
            cell = self._without_reference(planned, eager_is_selected)
        runs = self._checker(planned).runs
        imports = {package: round(seconds, 3) for package, seconds in runs.import_seconds.items()}
        runs.import_seconds.clear()
        duration = round(time.monotonic() - started, 3)
        return replace(
            cell, duration=duration, import_seconds=imports, not_preloaded=dict(runs.not_preloaded)
        )

    def _without_reference(self, planned: Planned, eager_is_selected: bool) -> Cell:
        eager, checker = replace_fields(planned, mode=eager_mode()), self._checker(planned)
        cell = self._conclude(eager, checker.check(eager.mode))
        if cell.verdict in ("error", "unsupported", "skipped"):
            return self._stopped(
                planned, CellObstacle(cell.verdict, cell.reason, cell.broken_environment, output=cell.output)
            )
        reason = f"eager gives no reference; see {cell.id}"
        if checker.reference.completed and not planned.case.header.script:
            own = self._conclude(planned, checker.check(planned.mode))
            # Where eager's exception is a known bug, a mode that does not share it is not at fault.
            differing = [found for found in own.findings if found.check != UNCHECKED]
            if own.verdict in ("error", "unsupported", "known") or (differing and cell.verdict == "fail"):
                return own
            how = f"differs: {differing[0].message}" if differing else "raises as eager does"
            reason = f"{reason}. This mode {how}"
        if cell.verdict != "fail" or (eager_is_selected and self._obstacle(eager) is None):
            return self._stopped(planned, CellObstacle("skipped", reason, no_reference=True))
        # No eager cell will carry the failure, so this one must.
        return self._stopped(planned, CellObstacle("error", f"{reason}: {cell.findings[0].message}"))

    def _conclude(self, planned: Planned, checked: CheckedRun) -> Cell:
        obstacle = obstacles.in_answer(planned, checked, self._required)
        if obstacle := obstacle or broken_installation(self.machine, planned, checked, self._required):
            return self._stopped(planned, obstacle)
        outcome, answer = checked.outcome, checked.observation.answer
        header, target, graphs = planned.case.header, self._target(planned), answer.graphs
        applying = [entry for entry in header.ignore if entry.applies_to(target)]
        ignored = {entry.check: entry.reason for entry in applying if not entry.place}
        omissions = [
            *outcome.omissions,
            *(Omission(name, f"ignored: {why}") for name, why in ignored.items() if name != UNCHECKED),
        ]
        not_compared = tuple(caveats.not_compared(omissions))
        differences = causes(outcome.differences)
        judgement = self._judge(
            planned, differences, BlindSpots({*planned.mode.unpromised, *ignored}, not_compared)
        )
        reference = self._checker(planned).reference.answer if not planned.mode.is_eager else answer
        return replace(
            self._blank(planned),
            verdict=judgement.verdict,
            findings=judgement.findings,
            unmatched_known=judgement.unmatched,
            not_compared=not_compared,
            ignored=(*ignored, *(f"{one.check} at {one.place}" for one in applying if one.place)),
            warnings=tuple(dict.fromkeys(outcome.warnings)),
            notes=tuple(dict.fromkeys(outcome.notes)),
            calls_compared=None if planned.mode.is_eager else len(outcome.compared),
            calls_made=None
            if planned.mode.is_eager
            else max(_calls_made(answer), _calls_made(reference), len(outcome.compared)),
            graphs=graphs.count if graphs else None,
            graph_breaks=len(graphs.breaks) if graphs else None,
            min_graphs=header.min_graphs if graphs else None,
            cache_hits=graphs.cache_hits if graphs and planned.mode.is_second_run else None,
            output=checked.observation.output,
        )

    def _judge(self, planned: Planned, differences: list[Difference], blind: BlindSpots) -> Judgement:
        mode, target = planned.mode, self._target(planned)
        known = [entry for entry in planned.case.header.known if entry.applies_to(target)]

        def judged(staged: list[Difference]) -> Judgement:
            findings = [as_finding(found, mode_at(mode, found.site).side) for found in staged]
            return judge(findings, known, replace_fields(blind, findings=findings))

        judgement = judged(stages.with_certain_stages(differences, mode))
        # The earlier stages cost a process each, so only a new failure pays for them.
        if judgement.verdict != "fail" or mode.is_eager:
            return judgement
        checker = self._checker(planned)
        return judged(stages.with_stages(differences, mode, lambda rung: checker.check_stage(rung, of=mode)))

    def _obstacle(self, planned: Planned) -> CellObstacle | None:
        return obstacles.before_running(self.machine, planned, self._target(planned), self._required)

    def _checker(self, planned: Planned) -> Checker:
        key = (planned.case.path, planned.cell.program, planned.device, planned.interpreter)
        if self._latest is None or self._latest[0] != key:
            runs = Runs(self.machine, planned.case, planned.interpreter, planned.device)
            self._latest = key, Checker(runs, planned.case, self._target(planned))
        return self._latest[1]

    def _target(self, planned: Planned) -> Target:
        facts = self.machine.info(planned.interpreter, packages=planned.case.package_names)
        return Target(
            planned.mode.name, planned.device, facts.torch, facts.packages, planned.case.combination
        )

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
            params=planned.cell.params,
        )


def _calls_made(answer: Answer) -> int:
    return answer.script.calls_made if answer.script else len(answer.calls)


def _after_retry(failed: Cell, latest: Cell) -> Cell:
    shown = latest if latest.fails_run else failed
    return replace(
        shown,
        verdict="flaky" if latest.verdict in PASSED else shown.verdict,
        attempts=(*(failed.attempts or [_attempt(failed)]), _attempt(latest)),
        duration=failed.duration + latest.duration,
    )


def _attempt(cell: Cell) -> Attempt:
    return Attempt(cell.verdict, cell.findings, cell.reason, cell.duration)


def _rerun_command(planned: Planned) -> str:
    name = planned.cell.id if planned.cell.params else planned.case.name
    path = f"./{name}" if name.startswith("-") else name
    device = () if planned.device == "cpu" else ("--device", planned.device)
    options = ("--mode", planned.mode.name, *device, *planned.interpreter.flags)
    if (suite := planned.case.suite) is None:
        return shlex.join(["torchcase", "run", path, *options])
    targets = (word for glob in suite.targets for word in ("--target", glob))
    passed_on = ("--", *suite.arguments) if suite.arguments else ()
    return shlex.join(["torchcase", "run", "--tests", path, *targets, *options, *passed_on])
