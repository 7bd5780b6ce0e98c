"""Applies the registered checks to one comparison."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torchcase.checks import all_checks
from torchcase.checks.base.check import Scope
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission


@dataclass
class Weighed:
    """All that is known so far about one cell."""

    differences: list[Difference] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def apply_checks(scope: Scope, comparison: Comparison) -> Weighed:
    unpromised = comparison.mode.unpromised
    checks = [check for check in all_checks().values() if check.scope == scope]
    finders = dict.fromkeys(check.find for check in checks if check.name not in unpromised)
    # A finder may report for several checks, so its outcomes are sifted too.
    outcomes = [
        outcome
        for find in finders
        for outcome in find(comparison)
        if outcome.check not in unpromised and not comparison.ignores(outcome.check)
    ]
    return Weighed(
        [outcome for outcome in outcomes if isinstance(outcome, Difference)],
        [outcome for outcome in outcomes if isinstance(outcome, Omission)],
    )


def left_out_by_mode(comparison: Comparison) -> Iterator[Omission]:
    """Names only what this program has, so that the list stays worth reading."""
    for name, reason in comparison.mode.unpromised.items():
        if all_checks()[name].has_subject(comparison.eager) and not comparison.ignores(name):
            yield Omission(name, reason)
