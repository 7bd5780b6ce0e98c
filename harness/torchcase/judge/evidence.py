"""Decides which differences from eager are the mode's fault, by running the program again in other ways.

A float64 run shows rounding, a second eager run shows a program that disagrees with itself, and runs with
other seeds show what depends on Inductor's own random numbers. A cell with no difference needs none of them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from torchcase.case.declaration import Tolerance
from torchcase.case.header_rules import flatten
from torchcase.checks import AGAINST_EAGER
from torchcase.checks.comparison import Check, Comparison, Difference, listing
from torchcase.execute.observation import Observation
from torchcase.modes.names import uses_inductor
from torchcase_reports.formats.results import NotCompared

# Runs a mode with these changes to its job.
Rerun = Callable[[str, dict[str, Any]], Observation]

OWN_DRAWS = "it depends on Inductor's own random numbers"
# A value with few outcomes, such as one coin flip, often repeats under another seed.
_SEEDS = 8
# Inductor then draws as eager does, provided that it keeps each tensor's layout.
_ALIGNED_DRAWS = {"inductor.fallback_random": True, "inductor.layout_optimization": False}
_NUMERIC = ("values", "zero sign")
_STRUCTURAL = ("structure", "type", "shape", "nonfinite")
_ROUNDING_LEVEL = 1e-3


@dataclass
class Weighed:
    differences: list[Difference] = field(default_factory=list)
    not_compared: list[NotCompared] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def apply_checks(checks: Iterable[Check], comparison: Comparison) -> Weighed:
    ignored = {entry.check for entry in comparison.header.ignore}
    outcomes = [outcome for check in checks for outcome in check(comparison) if outcome.check not in ignored]
    return Weighed(
        [outcome for outcome in outcomes if isinstance(outcome, Difference)],
        [outcome for outcome in outcomes if isinstance(outcome, NotCompared)],
    )


def weigh(comparison: Comparison, rerun: Rerun) -> Weighed:
    weighed = apply_checks(AGAINST_EAGER, comparison)
    unread = [entry.reason for entry in weighed.not_compared if entry.reason.startswith("output")]
    weighed.warnings += [f"not compared: {reason}" for reason in unread[:1]]
    own_draws = _draws_own_numbers(comparison)
    if own_draws and (comparison.eager.drew_random_numbers or comparison.other.drew_random_numbers):
        weighed.differences = [found for found in weighed.differences if found.aspect != "generator"]
        weighed.not_compared.append(
            NotCompared("globals", "the random generator: Inductor draws its own numbers")
        )
    _allow_for_rounding(weighed, comparison, rerun)
    _allow_for_instability(weighed, comparison, rerun)
    if own_draws and weighed.differences:
        _allow_for_own_draws(weighed, comparison, rerun)
    return weighed


def _draws_own_numbers(comparison: Comparison) -> bool:
    header, mode = comparison.header, comparison.mode
    # A backend of the user's may call Inductor, or use its decompositions.
    inductor = uses_inductor(mode) or comparison.other.answer.vector_isa is not None
    options = header.compile.get("options", {})
    aligned = flatten(header.config).get("inductor.fallback_random") or options.get("fallback_random")
    return (inductor or mode == "compile.aot_eager_decomp_partition") and not aligned


def _allow_for_rounding(weighed: Weighed, comparison: Comparison, rerun: Rerun) -> None:
    if comparison.header.tolerance != Tolerance() or not any(found.numbers for found in weighed.differences):
        return
    from torchcase.checks import numerics, values

    kept, excused = [], []
    for found in weighed.differences:
        left: Difference | None = found
        if found.numbers and numerics.is_inexact(found.numbers.dtype):
            left = values.after_float64(found, rerun("eager", {"float64": True}), comparison.side)
        if left:
            kept.append(left)
        else:
            excused.append(found.place)
    weighed.differences = kept
    if excused:
        places = listing(dict.fromkeys(excused))
        weighed.notes.append(f"{places}: differs from eager by rounding only")


def _allow_for_instability(weighed: Weighed, comparison: Comparison, rerun: Rerun) -> None:
    if not weighed.differences:
        return
    own = _against_eager(comparison, rerun("eager", {"dirty_memory": True}))
    unstable = [found for found in weighed.differences if any(_unsettles(other, found) for other in own)]
    if unstable:
        reason = "eager does not agree with itself from one run to the next"
        _set_aside(weighed, unstable, reason)
        weighed.differences += _initialised_parts(unstable, own, comparison.side)
        weighed.warnings.append(f"{_places(unstable)} not compared: {reason}")


def _initialised_parts(unstable: list[Difference], own: list[Difference], side: str) -> Iterator[Difference]:
    """A buffer that is only partly written, such as a cache, is still compared where it is."""
    variations = {(other.place, other.call): other.numbers for other in own if other.numbers}
    for found in unstable:
        if found.numbers and (variation := variations.get((found.place, found.call))):
            from torchcase.checks import numerics, values

            garbage = numerics.is_dirty_memory(variation.other)
            wrong = found.numbers.wrong & ~garbage
            if wrong.any() and not (variation.wrong & ~garbage).any():
                yield values.worded(replace(found, detail=""), replace(found.numbers, wrong=wrong), side)


def _allow_for_own_draws(weighed: Weighed, comparison: Comparison, rerun: Rerun) -> None:
    drew = comparison.eager.drew_random_numbers
    varying: list[Difference] = []
    # One more seed even without a draw: a program can hide its draws by restoring the generator.
    for seed in range(1, (_SEEDS if drew else 1) + 1):
        varying += _against_eager(comparison, rerun("eager", {"reseed": seed}))
        if len(_covered(weighed.differences, varying)) == len(weighed.differences):
            break
    else:
        if drew and any(found.aspect == "values" for found in weighed.differences):
            # A rare outcome that Inductor drew is one that no eager seed may show.
            itself = replace(comparison, eager=comparison.other, other=rerun(comparison.mode, {"reseed": 1}))
            varying += apply_checks(AGAINST_EAGER, itself).differences if itself.other.completed else []
    random = _covered(weighed.differences, varying)
    if not random:
        return
    _set_aside(weighed, random, OWN_DRAWS)

    aligned = replace(comparison, other=rerun(comparison.mode, {"config": _ALIGNED_DRAWS}))
    second = apply_checks(AGAINST_EAGER, aligned) if aligned.other.completed else None
    if second is None or any(found.aspect in ("generator", "raises") for found in second.differences):
        weighed.warnings.append(
            f"{_places(random)} not compared: Inductor's draws cannot be lined up with eager's"
        )
        return
    places = {(found.check, found.place) for found in random}
    second.differences = [
        found
        for found in second.differences
        if (found.check, found.place) in places and found.aspect != "zero sign"
    ]
    _allow_for_rounding(second, aligned, rerun)
    how = "compared in a further run with inductor.fallback_random, which draws as eager does"
    weighed.differences += [
        replace(found, detail=f"{found.detail}\n{how}".strip()) for found in second.differences
    ]
    weighed.notes.append(f"{_places(random)}: {how}")


def _against_eager(comparison: Comparison, variant: Observation) -> list[Difference]:
    if not variant.completed:
        return []
    found = apply_checks(AGAINST_EAGER, replace(comparison, mode="eager", other=variant)).differences
    return [difference for difference in found if difference.aspect != "zero sign"]


def _covered(differences: list[Difference], varying: list[Difference]) -> list[Difference]:
    by_call: dict[tuple[bool, int], list[Difference]] = {}
    for other in varying:
        by_call.setdefault((other.check == "gradients", other.call), []).append(other)
    return [
        found
        for found in differences
        if any(_covers(other, found) for other in by_call.get((found.check == "gradients", found.call), ()))
    ]


def _covers(variation: Difference, found: Difference) -> bool:
    """Whether `found` could be the same variation that eager shows against itself."""
    if variation.call != found.call:
        return False
    if variation.key == found.key:
        return True
    if variation.aspect in ("structure", "type"):
        return bool(variation.place) and found.place.startswith(variation.place)
    return (
        variation.place == found.place
        and found.aspect in _NUMERIC
        and variation.aspect in ("values", *_STRUCTURAL)
    )


def _unsettles(variation: Difference, found: Difference) -> bool:
    if not (variation.numbers and found.numbers):
        return _covers(variation, found)
    from torchcase.checks.numerics import relative_gap

    own, gap = (relative_gap(side.eager, side.other) for side in (variation.numbers, found.numbers))
    # Eager's jitter in the last digits, as from atomic adds, is no excuse for a gross error.
    same_place = (variation.place, variation.call) == (found.place, found.call)
    return same_place and (own > _ROUNDING_LEVEL or gap <= 100 * own)


def _set_aside(weighed: Weighed, differences: list[Difference], reason: str) -> None:
    aside = {id(found) for found in differences}
    weighed.differences = [found for found in weighed.differences if id(found) not in aside]
    for check in dict.fromkeys(found.check for found in differences):
        places = _places([found for found in differences if found.check == check])
        weighed.not_compared.append(NotCompared(check, f"{places}: {reason}"))


def _places(differences: list[Difference]) -> str:
    return listing(dict.fromkeys(found.place or found.check for found in differences))
