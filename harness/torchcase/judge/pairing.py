"""Pairs a script's calls with eager's by site and number, so that the checks can take them in order."""

import re
from collections.abc import Sequence
from dataclasses import replace

from torchcase.execute.observation import Observation
from torchcase.judge.variation import Rerun, Variation
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Raised, Statement

_MAX_STATEMENTS = 50
_COMPILER_WORDS = re.compile(
    r"count|cnt|graph|compil|frame|guard|break|kernel|code|backend|dynamo|inductor", re.I
)


def is_about_the_compiler(ending: Raised) -> bool:
    """Whether it is an assert that counts graphs or reads their code, and so guards nothing."""
    is_assert = "AssertionError" in ending.bases and not (ending.site or ending.is_expected)
    return is_assert and bool(_COMPILER_WORDS.search(ending.users_origin.partition(": ")[2]))


def keys_of(run: Observation) -> list[str]:
    return [call.key for call in run.answer.calls]


def shared_keys(eager: Observation, other: Observation) -> list[str]:
    """In the order in which they were made."""
    in_eager = set(keys_of(eager))
    return [key for key in keys_of(other) if key in in_eager]


class GoingPast:
    """Runs a script as far as another run got, going past each statement that ends it sooner.

    That is usually an assert about the compiler, in eager. It never goes past one that the other run did not,
    since an assert may guard what follows it.
    """

    def __init__(self, rerun: Rerun) -> None:
        self._rerun = rerun
        self._statements: dict[str, tuple[Statement, ...]] = {}

    def run(
        self, mode: Mode, variation: Variation, keys: Sequence[str], to_the_end: bool = False
    ) -> Observation:
        statements = self._statements.get(mode.name, ())
        run = self._rerun(mode, replace(variation, goes_past=statements))
        while (ending := run.answer.raised) and (to_the_end or not set(keys) <= set(keys_of(run))):
            if (
                ending.statement is None
                or ending.statement in statements
                or len(statements) == _MAX_STATEMENTS
            ):
                break
            statements = (*statements, ending.statement)
            further = self._rerun(mode, replace(variation, goes_past=statements))
            if not further.completed:
                break
            run, self._statements[mode.name] = further, statements
        return run

    def past_compiler_asserts(self, mode: Mode) -> tuple[Observation, list[Raised]]:
        """Goes past those too, although no run did. Returns the last run, and the asserts that it skipped."""
        run, skipped = self.run(mode, Variation(), ()), []
        while (ending := run.answer.raised) and ending.statement and is_about_the_compiler(ending):
            statements = self._statements.get(mode.name, ())
            if ending.statement in statements or len(statements) == _MAX_STATEMENTS:
                break
            further = self._rerun(mode, Variation(goes_past=(*statements, ending.statement)))
            if not further.completed:
                break
            run, self._statements[mode.name] = further, (*statements, ending.statement)
            skipped.append(ending)
        return run, skipped

    def paired(self, keys: Sequence[str]) -> Rerun:
        """Its runs hold these calls and no others."""
        return lambda mode, variation: with_only(self.run(mode, variation, keys), keys)


def with_only(run: Observation, keys: Sequence[str]) -> Observation:
    """These calls, up to the first that the run did not make. The exception of any other is kept apart."""
    record, calls = run.answer.script, run.answer.calls
    if record is None:
        return run
    positions = {call.key: position for position, call in enumerate(calls)}
    count = next((count for count, key in enumerate(keys) if key not in positions), len(keys))
    kept = [positions[key] for key in keys[:count]]
    others = [calls[position].raised for position in sorted(set(positions.values()) - set(kept))]
    record = replace(record, refusals=[*record.refusals, *filter(None, others)])
    printed = None if run.printed is None else [run.printed[n] for n in kept if n < len(run.printed)]
    return replace(
        run, answer=replace(run.answer, calls=[calls[n] for n in kept], script=record), printed=printed
    )
