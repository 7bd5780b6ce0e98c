"""Pairs a script's calls with eager's by site and number, so that the checks can take them in order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchcase.execute.observation import Observation
from torchcase.judge.evidence.reruns import Rerun
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.calls import Raised
from torchcase.worker.protocol.variant import Statement, Variant

_MAX_STATEMENTS = 50
_COMPILER_WORDS = re.compile(
    r"count|cnt|graph|compil|frame|guard|break|kernel|code|backend|dynamo|inductor", re.I
)


def is_about_the_compiler(ending: Raised) -> bool:
    """Says whether it is an assert that counts graphs or reads their code, and so guards nothing."""
    is_assert = "AssertionError" in ending.bases and not (ending.site or ending.is_expected)
    return is_assert and bool(_COMPILER_WORDS.search(ending.users_origin.partition(": ")[2]))


def keys_of(run: Observation) -> list[str]:
    return [call.key for call in run.answer.calls]


def shared_keys(eager: Observation, other: Observation) -> list[str]:
    """Returns the keys of the calls that both runs made, in their order."""
    in_eager = set(keys_of(eager))
    return [key for key in keys_of(other) if key in in_eager]


class StatementSkipper:
    """Runs a script as far as another run got, going past each statement that ends it sooner.

    That is usually an assert about the compiler, in eager. An assert may guard what follows it, so one that
    no run got past is skipped only if it is plainly about the compiler.
    """

    def __init__(self, rerun: Rerun) -> None:
        self._rerun = rerun
        self._statements: dict[str, tuple[Statement, ...]] = {}

    def run(self, mode: Mode, variant: Variant, keys: Sequence[str], to_the_end: bool = False) -> Observation:
        def falls_short(run: Observation, ending: Raised) -> bool:
            return to_the_end or not set(keys) <= set(keys_of(run))

        return self._go_on(mode, variant, falls_short)[0]

    def past_compiler_asserts(self, mode: Mode) -> tuple[Observation, list[Raised]]:
        """Goes past those too, although no run did. Returns the last run, and the asserts that it skipped."""
        return self._go_on(mode, Variant(), lambda run, ending: is_about_the_compiler(ending))

    def _go_on(
        self, mode: Mode, variant: Variant, should: Callable[[Observation, Raised], bool]
    ) -> tuple[Observation, list[Raised]]:
        statements, skipped = self._statements.get(mode.name, ()), []
        run = self._rerun(mode, replace(variant, goes_past=statements))
        while (ending := run.answer.raised) and ending.statement and should(run, ending):
            if ending.statement in statements or len(statements) == _MAX_STATEMENTS:
                break
            statements = (*statements, ending.statement)
            further = self._rerun(mode, replace(variant, goes_past=statements))
            if not further.completed:
                break
            run, self._statements[mode.name] = further, statements
            skipped.append(ending)
        return run, skipped

    def paired(self, keys: Sequence[str]) -> Rerun:
        """Returns a way to rerun whose runs hold these calls and no others."""
        return lambda mode, variant: with_only(self.run(mode, variant, keys), keys)


def with_only(run: Observation, keys: Sequence[str]) -> Observation:
    """Keeps these calls, up to the first that the run lacks. Another call's exception becomes a refusal."""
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
