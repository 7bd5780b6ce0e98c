"""Applies the registered checks to one comparison, and gathers what they find."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from torchcase.checks import all_checks
from torchcase.checks.base.check import Scope
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.places import is_ignored, root_of
from torchcase.checks.base.words import listing, place_of
from torchcase.checks.unchecked import unchecked
from torchcase.execute.observation import Observation
from torchcase_reports.formats.results import UNCHECKED


@dataclass
class Outcome:
    """What the checks have found so far in one cell. Each piece of evidence revises it."""

    differences: list[Difference] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    # An `unchecked` difference for each value that one call leaves out. Another call may make up for it.
    uncompared: list[Difference] = field(default_factory=list)
    # The keys of the calls that were compared.
    compared: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The case itself is at fault, which makes the cell an error.
    setup_error: str = ""

    def drop(self, differences: list[Difference]) -> None:
        dropped = {id(found) for found in differences}
        self.differences = [found for found in self.differences if id(found) not in dropped]

    def set_aside(
        self,
        differences: list[Difference],
        reason: str,
        is_random: bool = False,
        is_compared_apart: bool = False,
    ) -> None:
        """Moves these differences to the omissions, where they are neither findings nor agreement."""
        self.drop(differences)
        for check in dict.fromkeys(found.check for found in differences):
            own = [found for found in differences if found.check == check]
            hidden = () if is_compared_apart else tuple(dict.fromkeys(found.place for found in own))
            self.omissions.append(Omission(check, reason, places(own), is_random=is_random, hides=hidden))

    def leave_unchecked(self, differences: list[Difference], reason: str, mend: str) -> None:
        """Notes that these values were not compared, if they are in an output or its gradients."""
        self.uncompared += [
            replace(
                unchecked(reason, reason, mend, found.site),
                place=found.place,
                call=found.call,
                of_gradient=found.of_gradient,
            )
            for found in differences
            if found.call and not found.is_held and (found.of_gradient or root_of(found.place) == "output")
        ]

    def extend(self, other: "Outcome") -> None:
        self.differences += other.differences
        self.omissions += other.omissions
        self.uncompared += other.uncompared
        self.compared |= other.compared
        self.warnings += other.warnings
        self.notes += other.notes


@dataclass(frozen=True)
class CheckedRun:
    """One run of a mode, and what the checks found in it."""

    observation: Observation
    outcome: Outcome

    @property
    def stopped_early(self) -> bool:
        """Says whether it may have ended before it could show a fault."""
        raised = any(found.check == "raises" for found in self.outcome.differences)
        return raised or not self.observation.completed


def places(differences: list[Difference]) -> str:
    return listing(dict.fromkeys(place_of(found) or found.check for found in differences))


def apply_checks(scope: Scope, comparison: Comparison) -> Outcome:
    checks_left_out = comparison.mode.checks_left_out
    checks = [check for check in all_checks().values() if check.scope == scope]
    finders = dict.fromkeys(check.find for check in checks if check.name not in checks_left_out)
    return filtered((outcome for find in finders for outcome in find(comparison)), comparison)


def filtered(found: Iterable[Difference | Omission], comparison: Comparison) -> Outcome:
    """Gathers what was found, less what the case ignores or the mode does not promise."""
    outcomes = [
        _unless_ignored(_with_site(outcome, comparison), comparison)
        for outcome in found
        if outcome.check not in comparison.mode_of(outcome.call).checks_left_out
        # An `unchecked` that is ignored stays on record, since it is no evidence that a known bug is gone.
        and (outcome.check == UNCHECKED or not comparison.ignores(outcome.check))
    ]
    return Outcome(
        [outcome for outcome in outcomes if isinstance(outcome, Difference)],
        [outcome for outcome in outcomes if isinstance(outcome, Omission)],
    )


def _with_site(outcome: Difference | Omission, comparison: Comparison) -> Difference | Omission:
    calls = comparison.other.answer.calls
    if isinstance(outcome, Omission) or outcome.site or not 0 < outcome.call <= len(calls):
        return outcome
    call = calls[outcome.call - 1]
    if call.site is None:
        return outcome
    called = f", called at {call.caller}" if call.caller not in ("", call.site.where) else ""
    # Findings count only the calls that were compared.
    number = (
        f", in its call {call.key.rpartition(' ')[2]} of all"
        if call.may_start_unlike and not call.in_thread
        else ""
    )
    return replace(outcome, site=call.site).with_detail(f"in {call.site.name}{called}{number}")


def _unless_ignored(outcome: Difference | Omission, comparison: Comparison) -> Difference | Omission:
    for entry in comparison.header.ignore:
        if isinstance(outcome, Difference) and is_ignored(
            entry, outcome.check, outcome.place, outcome.related
        ):
            return Omission(
                outcome.check, f"ignored: {entry.reason}", entry.place or "", hides=(outcome.place,)
            )
    return outcome


def left_out_by_mode(comparison: Comparison) -> Iterator[Omission]:
    """Yields the checks that the mode leaves out, if this program has anything for them to look at."""
    modes = (comparison.mode_of(number) for number in range(len(comparison.other.answer.calls) + 1))
    for name, reason in {name: why for mode in modes for name, why in mode.checks_left_out.items()}.items():
        if all_checks()[name].has_subject(comparison.eager) and not comparison.ignores(name):
            yield Omission(name, reason)
