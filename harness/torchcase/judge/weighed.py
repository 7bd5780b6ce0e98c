"""Applies the registered checks to one comparison."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torchcase.checks import all_checks
from torchcase.checks.base.check import Scope
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.places import is_ignored
from torchcase.checks.base.words import listing, place_of


@dataclass
class Weighed:
    """All that is known so far about one cell."""

    differences: list[Difference] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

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
        """They are then neither findings nor agreement."""
        self.drop(differences)
        for check in dict.fromkeys(found.check for found in differences):
            own = [found for found in differences if found.check == check]
            hidden = () if is_compared_apart else tuple(dict.fromkeys(found.place for found in own))
            self.omissions.append(Omission(check, reason, places(own), is_random=is_random, hides=hidden))

    def absorb(self, other: "Weighed") -> None:
        self.differences += other.differences
        self.omissions += other.omissions
        self.warnings += other.warnings
        self.notes += other.notes


def places(differences: list[Difference]) -> str:
    return listing(dict.fromkeys(place_of(found) or found.check for found in differences))


def apply_checks(scope: Scope, comparison: Comparison) -> Weighed:
    unpromised = comparison.mode.unpromised
    checks = [check for check in all_checks().values() if check.scope == scope]
    finders = dict.fromkeys(check.find for check in checks if check.name not in unpromised)
    # A finder may report for several checks, so its outcomes are sifted too.
    outcomes = [
        _unless_ignored(outcome, comparison)
        for find in finders
        for outcome in find(comparison)
        if outcome.check not in unpromised and not comparison.ignores(outcome.check)
    ]
    return Weighed(
        [outcome for outcome in outcomes if isinstance(outcome, Difference)],
        [outcome for outcome in outcomes if isinstance(outcome, Omission)],
    )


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
    """Names only what this program has, so that the list stays worth reading."""
    for name, reason in comparison.mode.unpromised.items():
        if all_checks()[name].has_subject(comparison.eager) and not comparison.ignores(name):
            yield Omission(name, reason)
