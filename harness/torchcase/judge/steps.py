"""The steps that take one attempt at a cell to its verdict, in their order."""

import time
from dataclasses import replace

from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import as_finding
from torchcase.execute.foreground import Foreground
from torchcase.judge import obstacles, record
from torchcase.judge.checker import Checker
from torchcase.judge.installation import broken_installation
from torchcase.judge.obstacles import Obstacle
from torchcase.judge.verdict import stages
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.judge.verdict.causes import causes
from torchcase.judge.verdict.known import Judgement, judge
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.plan.cells import Planned
from torchcase.plan.requirements import Required
from torchcase_reports.formats.results import UNCHECKED, Cell


def run_cell(
    planned: Planned,
    checker: Checker,
    required: Required,
    eager_is_selected: bool,
    foreground: Foreground | None,
) -> Cell:
    """Runs a cell once, unless it is skipped or cannot run here."""
    started = time.monotonic()
    if obstacle := obstacles.before_running(planned, checker, required):
        return record.stopped(planned, checker, obstacle)
    if planned.mode.is_eager or checker.has_reference:
        cell = _judged(planned, checker, required, foreground)
    else:
        cell = _without_reference(planned, checker, required, eager_is_selected)
    return record.with_costs(cell, checker.runs, time.monotonic() - started)


def _judged(
    planned: Planned, checker: Checker, required: Required, foreground: Foreground | None = None
) -> Cell:
    mode = planned.mode

    # 1. Run the mode, and keep the differences from eager that neither rounding nor chance explains.
    checked = checker.check(mode, foreground)

    # 2. Stop if the case or the installation is at fault, and not torch.
    obstacle = obstacles.in_answer(planned, checked, required)
    obstacle = obstacle or obstacles.in_reference(planned, checker, required)
    if obstacle := obstacle or broken_installation(checker.runs.machine, planned, checked, required):
        return record.stopped(planned, checker, obstacle)

    # 3. Keep one difference for each cause.
    differences = causes(checked.outcome.differences)

    # 4. Hold them against the case's `known` entries.
    blind = record.blind_spots(planned, checker, checked.outcome)
    judgement = _verdict(stages.with_certain_stages(differences, mode), planned, checker, blind)

    # 5. Find the stage at fault. The earlier stages cost a process each, so only a new failure pays for them.
    if judgement.verdict == "fail" and not mode.is_eager:
        staged = stages.with_stages(differences, mode, lambda stage: checker.check_stage(stage, of=mode))
        judgement = _verdict(staged, planned, checker, blind)

    return record.judged(planned, checker, checked, judgement, blind)


def _verdict(
    differences: list[Difference], planned: Planned, checker: Checker, blind: BlindSpots
) -> Judgement:
    target = checker.target(planned.mode)
    known = [entry for entry in planned.case.header.known if entry.applies_to(target)]
    findings = [as_finding(found, mode_at(planned.mode, found.site).side) for found in differences]
    return judge(findings, known, replace(blind, findings=findings))


def _without_reference(
    planned: Planned, checker: Checker, required: Required, eager_is_selected: bool
) -> Cell:
    """Ends a cell whose program fails in eager. Exactly one of the selected cells must carry that failure."""
    in_eager = replace(planned, mode=eager_mode())
    eager = _judged(in_eager, checker, required)
    if eager.verdict in ("error", "unsupported", "skipped"):
        is_missed = eager.verdict == "unsupported" and required.has_mode(planned.mode.name)
        is_broken = eager.broken_environment or is_missed
        obstacle = Obstacle(eager.verdict, eager.reason, is_broken, output=eager.output)
        return record.stopped(planned, checker, obstacle)
    reason = f"eager gives no reference; see {eager.id}"
    if checker.reference.completed and not planned.case.header.script:
        own = _judged(planned, checker, required)
        # Where eager's exception is a known bug, a mode that does not share it is not at fault.
        differing = [found for found in own.findings if found.check != UNCHECKED]
        if own.verdict in ("error", "unsupported", "known") or (differing and eager.verdict == "fail"):
            return own
        how = f"differs: {differing[0].message}" if differing else "raises as eager does"
        reason = f"{reason}. This mode {how}"
    eager_reports_it = eager_is_selected and not obstacles.before_running(in_eager, checker, required)
    if eager.verdict != "fail" or eager_reports_it:
        return record.stopped(planned, checker, Obstacle("skipped", reason, no_reference=True))
    return record.stopped(planned, checker, Obstacle("error", f"{reason}: {eager.findings[0].message}"))
