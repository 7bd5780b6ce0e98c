"""Fills in the `Cell` that `results.json` stores, once a cell's verdict is known."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import asdict

from msgspec.structs import replace

from torchcase.case.declaration import Ignore
from torchcase.checks.base.difference import Omission
from torchcase.judge import compiling
from torchcase.judge.checker import Checker
from torchcase.judge.obstacles import Obstacle
from torchcase.judge.outcome import CheckedRun, Outcome
from torchcase.judge.runs import Runs
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.judge.verdict.known import Judgement
from torchcase.plan.cells import Planned
from torchcase.worker.protocol.answer import Answer
from torchcase_reports.formats.results import UNCHECKED, Cell, NotCompared


def stopped(planned: Planned, checker: Checker, obstacle: Obstacle) -> Cell:
    return replace(_blank(planned, checker), **asdict(obstacle))


def judged(
    planned: Planned, checker: Checker, checked: CheckedRun, judgement: Judgement, blind: BlindSpots
) -> Cell:
    outcome, answer = checked.outcome, checked.observation.answer
    ignores = sorted(checker.ignores(planned.mode), key=lambda entry: entry.place is not None)
    cell = replace(
        _blank(planned, checker),
        verdict=judgement.verdict,
        findings=judgement.findings,
        unmatched_known=judgement.unmatched,
        not_compared=tuple(blind.not_compared),
        ignored=tuple(dict.fromkeys(map(_ignored, ignores))),
        warnings=tuple(dict.fromkeys(outcome.warnings)),
        notes=tuple(dict.fromkeys(outcome.notes)),
        output=checked.observation.output,
    )
    if not planned.mode.is_eager:
        made = max(_calls_made(answer), _calls_made(checker.reference.answer), len(outcome.compared))
        cell = replace(
            cell, calls_compared=len(outcome.compared), calls_made=made, cost=compiling.cost(answer)
        )
    if (graphs := answer.graphs) is None:
        return cell
    return replace(
        cell,
        graphs=graphs.count,
        graph_breaks=len(graphs.breaks),
        min_graphs=planned.case.header.min_graphs,
        graph_log=compiling.graph_log(graphs, answer, planned.case.header),
        cache_hits=graphs.cache_hits if planned.mode.is_second_run else None,
    )


def with_costs(cell: Cell, runs: Runs, seconds: float) -> Cell:
    imports = {package: round(spent, 3) for package, spent in runs.import_seconds.items()}
    runs.import_seconds.clear()
    return replace(
        cell, duration=round(seconds, 3), import_seconds=imports, not_preloaded=dict(runs.not_preloaded)
    )


def blind_spots(planned: Planned, checker: Checker, outcome: Outcome) -> BlindSpots:
    """Gathers what the cell did not compare: what the checks passed over, and what the case ignores."""
    ignored = {entry.check: entry.reason for entry in checker.ignores(planned.mode) if not entry.place}
    by_entry = (Omission(name, f"ignored: {why}") for name, why in ignored.items() if name != UNCHECKED)
    return BlindSpots(
        {*planned.mode.checks_left_out, *ignored}, tuple(_not_compared([*outcome.omissions, *by_entry]))
    )


def _not_compared(omissions: Iterable[Omission]) -> Iterator[NotCompared]:
    """Yields one entry for each check and reason."""
    groups: dict[tuple[str, str], list[Omission]] = {}
    for omission in omissions:
        groups.setdefault((omission.check, omission.text), []).append(omission)
    for (check, reason), group in groups.items():
        places = tuple(dict.fromkeys(place for omission in group for place in omission.hides))
        from_call = min((one.from_call for one in group if one.from_call), default=0)
        yield NotCompared(check, reason, places, from_call)


def _ignored(entry: Ignore) -> str:
    return f"{entry.check} at {entry.place}" if entry.place else entry.check


def _calls_made(answer: Answer) -> int:
    return answer.script.calls_made if answer.script else len(answer.calls)


def _blank(planned: Planned, checker: Checker) -> Cell:
    case, target = planned.case, checker.target(planned.mode)
    return replace(
        planned.cell.ended("error", ""),
        torch=target.torch,
        title=case.title,
        issues=case.issues,
        tags=case.header.tags,
        packages=dict(target.packages),
        rerun=_rerun_command(planned),
    )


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
