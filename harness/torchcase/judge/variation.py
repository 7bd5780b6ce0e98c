"""The further runs that gather evidence on a difference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.execute.observation import Observation
from torchcase.judge.outcome import apply_checks
from torchcase.judge.starts import Starts
from torchcase.modes import eager_mode
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Statement


@dataclass(frozen=True)
class Variation:
    """How a further run differs from the first. `Job` describes the fields that it shares."""

    float64: bool = False
    nudge: int = 0
    dirty_memory: bool = False
    # It is made now, and not taken from another mode's evidence: a clock has moved on since.
    afresh: bool = False
    reseed: int = 0
    without_tf32: bool = False
    differentiates: bool = False
    left_out: tuple[str, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict, hash=False)
    goes_past: tuple[Statement, ...] = ()
    also_recorded: tuple[str, ...] = ()
    starts: Starts | None = None
    recovers: tuple[str, ...] | None = None
    finds_bypasses: bool = False

    @property
    def is_repeat(self) -> bool:
        return self.dirty_memory or self.afresh

    @property
    def may_go_further(self) -> bool:
        """Whether a script may make or record calls that its first eager run did not."""
        return bool(self.goes_past or self.also_recorded or self.finds_bypasses or self.recovers is not None)


Rerun = Callable[[Mode, Variation], Observation]


def always_with(rerun: Rerun, **change: Any) -> Rerun:
    return lambda mode, variation: rerun(mode, replace(variation, **change))


def with_both_sides(comparison: Comparison, rerun: Rerun, **change: Any) -> tuple[Comparison, Rerun] | None:
    """The comparison with one change to eager and the mode alike, or None if either cannot run so."""
    changed = always_with(rerun, **change)
    eager, other = (changed(mode, Variation()) for mode in (eager_mode(), comparison.mode))
    return (
        (replace(comparison, eager=eager, other=other), changed)
        if eager.completed and other.completed
        else None
    )


def against_eager(comparison: Comparison, variant: Observation) -> list[Difference]:
    """How a further run of eager differs from the first."""
    if not variant.completed:
        return []
    found = apply_checks("against eager", replace(comparison, mode=eager_mode(), other=variant)).differences
    return [difference for difference in found if difference.aspect != "zero sign"]


def covered(differences: list[Difference], varying: list[Difference]) -> list[Difference]:
    """Those that could be the same variation that eager shows against itself."""
    by_call: dict[tuple[bool, int], list[Difference]] = {}
    for other in varying:
        by_call.setdefault((other.check == "gradients", other.call), []).append(other)
    return [
        found
        for found in differences
        if any(_covers(other, found) for other in by_call.get((found.check == "gradients", found.call), ()))
    ]


def _covers(variation: Difference, found: Difference) -> bool:
    if variation.of_gradient != found.of_gradient:
        return False
    if variation.key == found.key:
        return True
    if variation.aspect in ("structure", "type"):
        return bool(variation.place) and found.place.startswith(variation.place)
    return (
        variation.place == found.place
        and found.aspect in ("values", "zero sign")
        and variation.aspect in ("values", "shape", "nonfinite")
    )
