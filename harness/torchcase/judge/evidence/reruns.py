"""Makes further runs of a program, and finds how eager differs from itself in them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.execute.observation import Observation
from torchcase.judge.outcome import apply_checks
from torchcase.modes import eager_mode
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.variant import Variant

# Runs the program again, in a mode and a variant.
Rerun = Callable[[Mode, Variant], Observation]


def always_with(rerun: Rerun, **change: Any) -> Rerun:
    return lambda mode, variant: rerun(mode, replace(variant, **change))


def with_both_sides(comparison: Comparison, rerun: Rerun, **change: Any) -> tuple[Comparison, Rerun] | None:
    """Runs eager and the mode again with one change. Returns None if either cannot run so."""
    changed = always_with(rerun, **change)
    eager, other = (changed(mode, Variant()) for mode in (eager_mode(), comparison.mode))
    return (
        (replace(comparison, eager=eager, other=other), changed)
        if eager.completed and other.completed
        else None
    )


def against_eager(comparison: Comparison, variant: Observation) -> list[Difference]:
    """Returns how a further run of eager differs from the first."""
    if not variant.completed:
        return []
    found = apply_checks("against eager", replace(comparison, mode=eager_mode(), other=variant)).differences
    return [difference for difference in found if difference.aspect != "zero sign"]


def covered(differences: list[Difference], varying: list[Difference]) -> list[Difference]:
    """Returns those that could be the same variation that eager shows against itself."""
    by_call: dict[tuple[bool, int], list[Difference]] = {}
    for other in varying:
        by_call.setdefault((other.check == "gradients", other.call), []).append(other)
    return [
        found
        for found in differences
        if any(_covers(other, found) for other in by_call.get((found.check == "gradients", found.call), ()))
    ]


def _covers(variant: Difference, found: Difference) -> bool:
    if variant.of_gradient != found.of_gradient:
        return False
    if variant.location == found.location:
        return True
    if variant.aspect in ("structure", "type"):
        return bool(variant.place) and found.place.startswith(variant.place)
    return (
        variant.place == found.place
        and found.aspect in ("values", "zero sign")
        and variant.aspect in ("values", "shape", "nonfinite")
    )
