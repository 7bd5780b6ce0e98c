"""Decides which differences from eager are the mode's fault, by running the program again in other ways.

A float64 run shows rounding, a second eager run shows a program that disagrees with itself, and runs with
other seeds show what depends on the mode's own random numbers. A cell with no difference needs none of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torchcase.case.declaration import Tolerance
from torchcase.case.header_rules import flatten
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.words import listing, place_of
from torchcase.execute.observation import Observation
from torchcase.judge.weighed import Weighed, apply_checks
from torchcase.modes import eager_mode
from torchcase.modes.mode import INDUCTOR_DRAWS, Draws, Mode

# A value with few outcomes, such as one coin flip, often repeats under another seed.
_SEEDS = 8
_NUMERIC = ("values", "zero sign")
_STRUCTURAL = ("structure", "type", "shape", "nonfinite")
_ROUNDING_LEVEL = 1e-3
_UNSTABLE = "eager does not agree with itself from one run to the next"


@dataclass(frozen=True)
class Variation:
    """How a further run differs from the first."""

    float64: bool = False
    dirty_memory: bool = False
    reseed: int = 0
    config: Mapping[str, Any] = field(default_factory=dict, hash=False)


Rerun = Callable[[Mode, Variation], Observation]


def weigh(comparison: Comparison, rerun: Rerun) -> Weighed:
    weighed = apply_checks("against eager", comparison)
    if unread := next((omission for omission in weighed.omissions if omission.is_output), None):
        weighed.warnings.append(f"not compared: {unread.text}")
    draws = _own_draws(comparison)
    if draws and (comparison.eager.drew_random_numbers or comparison.other.drew_random_numbers):
        weighed.differences = [found for found in weighed.differences if found.aspect != "generator"]
        reason = f"{draws.owner} draws its own numbers"
        weighed.omissions.append(Omission("globals", reason, "the random generator"))
    if weighed.differences:
        own = _against_eager(comparison, rerun(eager_mode(), Variation(dirty_memory=True)))
        # First, since garbage would pass for eager's rounding error, and excuse any other element.
        _allow_for_uninitialised(weighed, own)
        _allow_for_rounding(weighed, comparison, rerun)
        _allow_for_instability(weighed, own)
    if draws and weighed.differences:
        _allow_for_own_draws(weighed, comparison, draws, rerun)
    return weighed


def _own_draws(comparison: Comparison) -> Draws | None:
    # A backend of the user's may call Inductor.
    ran_inductor = comparison.other.answer.vector_isa is not None
    draws = comparison.mode.draws or (INDUCTOR_DRAWS if ran_inductor else None)
    header = comparison.header
    settings = flatten({"inductor": header.compile.get("options", {})}) | flatten(header.config)
    return None if draws is None or settings.get(draws.switch) else draws


def _allow_for_rounding(weighed: Weighed, comparison: Comparison, rerun: Rerun) -> None:
    if comparison.header.tolerance != Tolerance() or not any(found.numbers for found in weighed.differences):
        return
    from torchcase.checks.compare import numbers, numerics

    kept, excused = [], []
    for found in weighed.differences:
        left: Difference | None = found
        if found.numbers and numerics.is_inexact(found.numbers.dtype):
            left = numbers.after_float64(found, rerun(eager_mode(), Variation(float64=True)))
        if left:
            kept.append(left)
        else:
            excused.append(found)
    weighed.differences = kept
    if excused:
        weighed.notes.append(f"{_places(excused)}: differs from eager by rounding only")


def _allow_for_uninitialised(weighed: Weighed, own: list[Difference]) -> None:
    """A buffer that is only partly written, such as a cache, is still compared where it is."""
    variations = {(place_of(other), other.call): other.numbers for other in own if other.numbers}
    affected, written_parts = [], []
    for found in weighed.differences:
        if found.numbers and (variation := variations.get((place_of(found), found.call))):
            from torchcase.checks.compare import numbers, numerics

            garbage = numerics.is_dirty_memory(variation.other)
            if not (variation.wrong & ~garbage).any():
                affected.append(found)
                if (found.numbers.wrong & ~garbage).any():
                    written_parts.append(numbers.without(found, found.numbers, garbage))
    _set_aside_as_unstable(weighed, affected)
    weighed.differences += written_parts


def _allow_for_instability(weighed: Weighed, own: list[Difference]) -> None:
    whole = (found for found in weighed.differences if not (found.elements and found.elements.partial))
    _set_aside_as_unstable(
        weighed, [found for found in whole if any(_unsettles(other, found) for other in own)]
    )


def _set_aside_as_unstable(weighed: Weighed, differences: list[Difference]) -> None:
    if differences:
        _set_aside(weighed, differences, _UNSTABLE)
        weighed.warnings.append(f"{_places(differences)} not compared: {_UNSTABLE}")


def _allow_for_own_draws(weighed: Weighed, comparison: Comparison, draws: Draws, rerun: Rerun) -> None:
    random = _depending_on_draws(weighed.differences, comparison, rerun)
    if not random:
        return
    _set_aside(weighed, random, f"it depends on {draws.owner}'s own random numbers", is_random=True)

    observation = rerun(comparison.mode, Variation(config=draws.aligning)) if draws.aligning else None
    aligned = replace(comparison, other=observation) if observation and observation.completed else None
    second = apply_checks("against eager", aligned) if aligned else Weighed()
    if aligned is None or any(found.aspect in ("generator", "raises") for found in second.differences):
        reason = f"{draws.owner}'s draws cannot be lined up with eager's"
        weighed.warnings.append(f"{_places(random)} not compared: {reason}")
        return
    places = {(found.check, place_of(found)) for found in random}
    second.differences = [
        found
        for found in second.differences
        if (found.check, place_of(found)) in places and found.aspect != "zero sign"
    ]
    _allow_for_rounding(second, aligned, rerun)
    how = f"compared in a further run with {draws.switch}, which draws as eager does"
    config = tuple(draws.aligning.items())
    weighed.differences += [replace(found, config=config).with_detail(how) for found in second.differences]
    weighed.notes.append(f"{_places(random)}: {how}")


def _depending_on_draws(
    differences: list[Difference], comparison: Comparison, rerun: Rerun
) -> list[Difference]:
    drew = comparison.eager.drew_random_numbers
    varying: list[Difference] = []
    # One more seed even without a draw: a program can hide its draws by restoring the generator.
    for seed in range(1, (_SEEDS if drew else 1) + 1):
        varying += _against_eager(comparison, rerun(eager_mode(), Variation(reseed=seed)))
        if len(_covered(differences, varying)) == len(differences):
            return differences
    if drew and any(found.aspect == "values" for found in differences):
        # A rare outcome that the mode drew is one that no eager seed may show.
        again = rerun(comparison.mode, Variation(reseed=1))
        if again.completed:
            itself = replace(comparison, eager=comparison.other, other=again)
            varying += apply_checks("against eager", itself).differences
    return _covered(differences, varying)


def _against_eager(comparison: Comparison, variant: Observation) -> list[Difference]:
    if not variant.completed:
        return []
    found = apply_checks("against eager", replace(comparison, mode=eager_mode(), other=variant)).differences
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
    if variation.of_gradient != found.of_gradient:
        return False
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
    from torchcase.checks.compare.numerics import relative_gap

    own, gap = (relative_gap(side.eager, side.other) for side in (variation.numbers, found.numbers))
    # Eager's jitter in the last digits, as from atomic adds, is no excuse for a gross error.
    same_place = (place_of(variation), variation.call) == (place_of(found), found.call)
    return same_place and (own > _ROUNDING_LEVEL or gap <= 100 * own)


def _set_aside(weighed: Weighed, differences: list[Difference], reason: str, is_random: bool = False) -> None:
    aside = {id(found) for found in differences}
    weighed.differences = [found for found in weighed.differences if id(found) not in aside]
    for check in dict.fromkeys(found.check for found in differences):
        places = _places([found for found in differences if found.check == check])
        weighed.omissions.append(Omission(check, reason, places, is_random=is_random))


def _places(differences: list[Difference]) -> str:
    return listing(dict.fromkeys(place_of(found) or found.check for found in differences))
