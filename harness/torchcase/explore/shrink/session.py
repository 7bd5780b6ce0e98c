"""Carries out one `shrink`, from a cell's finding to the text of the smaller case."""

import functools
import re
import time
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from msgspec import structs

from torchcase.case.declaration import Case
from torchcase.execute.machine import Machine
from torchcase.experiment.pool import OutOfTime, Pool
from torchcase.experiment.processes import ProcessSetup, started_processes
from torchcase.experiment.question import Experiment, Goal
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.failing_statements import FailingStatements
from torchcase.explore.shrink.reduce import Reduction
from torchcase.explore.shrink.search import Search
from torchcase.explore.shrink.start import as_declared, first_drafts, import_folder, whole_draft
from torchcase.explore.shrink.writing import case_text, formatted, lines_of_code
from torchcase.explore.suspect import Suspect
from torchcase.modes import eager_mode, mode_named, stage_before
from torchcase.modes.at_site import mode_at
from torchcase.plan.cells import Planned
from torchcase.worker.protocol.calls import Raised
from torchcase.worker.protocol.exploring import Transcript
from torchcase_reports.errors import UserError

_MIN_TIMEOUT = 30
_TIMEOUT_FACTOR = 5
_CONFIRMATIONS = 2
Ending = Literal["done", "time limit", "interrupt", "death of one of its processes"]


@dataclass(frozen=True)
class Budget:
    processes: int
    # By `time.monotonic`.
    deadline: float | None


class Listener(Protocol):
    def tried(self, statements: int, runs: int) -> None:
        """Gets the statements of the best draft, and the runs so far."""

    def improved(self, text: str) -> None:
        """Gets the best draft as a case, whenever there is a new one."""


@dataclass(frozen=True)
class Shrunk:
    """The smallest case that was found, and how the search ended."""

    text: str
    mode: str
    lines: int
    runs: int
    # What it imports beside torch.
    packages: frozenset[str]
    ending: Ending


def shrink(
    machine: Machine, suspect: Suspect, budget: Budget, listener: Listener, is_confined: bool
) -> Shrunk:
    """Shrinks the suspect's program. `machine` runs only the original, and a pool runs every draft."""
    _refuse_expectations(suspect)
    ending: Ending = "done"
    planned, goal = _question(suspect)
    paths = (*machine.import_paths, import_folder(planned.case))
    setup = ProcessSetup(planned.interpreter, (planned.mode,), paths, is_confined)
    with started_processes(setup, budget.processes) as processes:
        pool = Pool(processes, budget.processes, budget.deadline, planned, goal)
        search = Search(
            pool,
            lambda: listener.tried(search.best.code.count("\n") + 1 if search.history else 0, pool.runs),
            lambda draft: listener.improved(_text(draft, suspect)),
        )
        transcript = suspect.checker.runs.transcript(eager_mode())
        # Its servers would hold a gigabyte for nothing.
        machine.close()
        try:
            _accept_first_draft(search, suspect, transcript, is_confined)
            Reduction(search, functools.partial(as_declared, suspect)).run()
            best = _confirmed(search, suspect)
        except (OutOfTime, KeyboardInterrupt, BrokenExecutor) as stop:
            if not search.history:
                raise _error_for_early_stop(stop) from None
            best, ending = search.best, _ending_by(stop)
    lines = lines_of_code(formatted(best))
    return Shrunk(_text(best, suspect), best.mode, lines, pool.runs, frozenset(best.packages), ending)


def _accept_first_draft(search: Search, suspect: Suspect, transcript: Transcript, is_confined: bool) -> None:
    whole = whole_draft(replace(suspect.planned, mode=suspect.mode), transcript)
    failing = FailingStatements(search.pool)
    if search.take_first(first_drafts(suspect, whole, transcript)):
        return
    for cleared in failing.removed_from(whole):
        if search.take_first(first_drafts(suspect, cleared, transcript)):
            return
    raise UserError(_why_no_draft_shows_it(suspect, failing.first, is_confined))


def _refuse_expectations(suspect: Suspect) -> None:
    raised = suspect.checker.reference.answer.raised
    is_asserted = suspect.mode.is_eager and raised is not None and _is_own_check(raised, suspect.planned.case)
    if suspect.finding.check == "expect" or is_asserted:
        raise UserError(
            f"{suspect.cell.id} fails only by what the case itself expects, which any smaller program "
            "would miss too. Shrink a cell that differs from eager, raises or crashes."
        )


def _is_own_check(raised: Raised, case: Case) -> bool:
    """Says whether it is how the program reports a failed check: an assert, an exit or its own `raise`."""
    is_own = case.header.script and re.fullmatch(
        rf"{re.escape(raised.line)} in \S+: raise\b.*", raised.traceback.rpartition("\n")[2]
    )
    return raised.type in ("AssertionError", "SystemExit") or bool(is_own)


def _question(suspect: Suspect) -> tuple[Planned, Goal]:
    started, case = time.monotonic(), suspect.planned.case
    earlier = stage_before(mode_at(suspect.mode, suspect.difference.site))
    is_open = earlier and earlier.stage not in suspect.finding.ruled_out
    earlier_stage_has_it = (
        earlier and is_open and suspect.is_in(suspect.checker.check_stage(earlier, of=suspect.mode))
    )
    # A draft must show the same kind of fault, first in the same stage, and under no further settings.
    goal = replace(
        suspect.goal,
        scope="kind",
        config=frozenset(suspect.difference.config),
        starts_in_mode=not earlier_stage_has_it,
    )
    # Shorter than the cell's, since an edit can make a loop endless.
    timeout = max(_MIN_TIMEOUT, _TIMEOUT_FACTOR * (suspect.cell.duration + time.monotonic() - started))
    limited = replace(case, header=structs.replace(case.header, timeout=timeout))
    return replace(suspect.planned, case=limited, mode=suspect.mode), goal


def _confirmed(search: Search, suspect: Suspect) -> Draft:
    """Returns the last draft that shows the finding every time, since one may have shown it by luck."""
    cell_mode = suspect.planned.mode
    for draft in reversed(search.history):
        named = cell_mode if draft.is_script else mode_at(cell_mode, suspect.difference.site)
        for mode in dict.fromkeys((named.name, draft.mode)):
            final = replace(draft, mode=mode)
            results = search.pool.run_afresh(
                Experiment(mode_named(mode), source=_text(final, suspect)), _CONFIRMATIONS
            )
            if all(result.verdict == "same" for result in results):
                return final
    raise UserError(f"{suspect.cell.id} is unsteady: no smaller program shows its finding every time.")


def _text(draft: Draft, suspect: Suspect) -> str:
    case = suspect.planned.case
    return case_text(draft, case.title or f"Shrunk from {case.name}.", case.dependencies)


def _why_no_draft_shows_it(suspect: Suspect, obstacle: str, is_confined: bool) -> str:
    suite = suspect.planned.case.suite
    needs = "a fixture, a conftest.py, or " if suite else ""
    sentences = (
        f"{suspect.cell.id} does not show its finding when its program runs from a scratch folder.",
        obstacle and f"There, {obstacle.rstrip('.')}.",
        "A target must be built in the test or a fixture: one that is made on import cannot be rebuilt."
        if suite and suite.targets
        else "",
        f"The program may need {needs}a file that it reads by a relative path or `__file__`.",
        "Make such a path absolute, or write the program as a case.",
        "It can write only to that folder: give a file that it writes a relative path."
        if is_confined
        else "",
    )
    return " ".join(filter(None, sentences))


def _ending_by(stop: BaseException) -> Ending:
    if isinstance(stop, OutOfTime):
        return "time limit"
    return "interrupt" if isinstance(stop, KeyboardInterrupt) else "death of one of its processes"


def _error_for_early_stop(stop: BaseException) -> BaseException:
    if isinstance(stop, OutOfTime):
        return UserError("the time limit passed before any program had been tried. Give a longer one.")
    if isinstance(stop, BrokenExecutor):
        return UserError(
            "one of shrink's processes died before any program had been tried. "
            "If memory ran out, give a smaller -n."
        )
    return stop
