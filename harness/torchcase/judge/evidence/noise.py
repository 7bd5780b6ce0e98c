"""Sets aside the differences that eager shows too: by disagreeing with itself, or by rounding another way."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import place_of
from torchcase.judge.evidence.reruns import Rerun, against_eager, covered
from torchcase.judge.outcome import Outcome, places
from torchcase.modes import eager_mode
from torchcase.worker.protocol.variant import Variant

if TYPE_CHECKING:
    from torchcase.judge.evidence.numeric_mismatch import NumericMismatch

_MAX_REPEATS = 12
_MAX_PERTURBED_RUNS = 48
_UNSTEADY = "eager does not agree with itself from one run to the next"
_NOISE = "rounding alone can change it by much of its own size"


def allow_for_noise(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> None:
    allows_rounding = comparison.allows_rounding
    mismatches = [_mismatch(found, allows_rounding) for found in outcome.differences if found.numbers]
    others = [found for found in outcome.differences if not found.numbers]
    unsteady: list[Difference] = []
    if others or _open(mismatches):
        unsteady = _repeat_eager(mismatches, others, comparison, rerun)
    whole = {id(found) for found in unsteady}
    mismatches = [mismatch for mismatch in mismatches if id(mismatch.difference) not in whole]
    doubt = _round_otherwise(mismatches, comparison, rerun) if allows_rounding else ""

    left = {id(each.difference): each.remainder().with_detail(doubt) for each in _open(mismatches)}
    left |= {id(found): found for found in others if id(found) not in whole}
    outcome.differences = [left[id(found)] for found in outcome.differences if id(found) in left]
    outcome.set_aside(
        unsteady + [mismatch.difference for mismatch in mismatches if mismatch.is_unsteady], _UNSTEADY
    )
    noisy = [mismatch.difference for mismatch in mismatches if mismatch.is_all_noise]
    outcome.leave_unchecked(unsteady + noisy, _UNSTEADY, "Seed what is random in it")
    _account_for(
        outcome, [mismatch for mismatch in mismatches if mismatch.is_excused and not mismatch.is_unsteady]
    )


def _mismatch(difference: Difference, allows_rounding: bool) -> "NumericMismatch":
    # NumPy is slow to import, and seldom needed.
    from torchcase.judge.evidence.numeric_mismatch import NumericMismatch

    return NumericMismatch(difference, allows_rounding)


def _open(mismatches: Iterable["NumericMismatch"]) -> list["NumericMismatch"]:
    return [mismatch for mismatch in mismatches if not mismatch.is_excused]


def _repeat_eager(
    mismatches: list["NumericMismatch"], others: list[Difference], comparison: Comparison, rerun: Rerun
) -> list[Difference]:
    """Returns the differences at places that vary in a way that cannot be measured."""
    run = rerun(eager_mode(), Variant(dirty_memory=True))
    own = against_eager(comparison, run)
    measured = {(place_of(found), found.call) for found in own if found.numbers}
    varying = [
        one for one in _open(mismatches) if (place_of(one.difference), one.difference.call) in measured
    ]
    for number in range(_MAX_REPEATS):
        if waiting := [mismatch for mismatch in varying if mismatch.needs_another_run]:
            run = rerun(eager_mode(), Variant(afresh=True)) if number else run
            for mismatch in waiting:
                mismatch.allow_for_repeat(run)
    for mismatch in varying:
        mismatch.allow_for_rare_outcomes()
    in_form = [found for found in own if found.elements is None and found.aspect != "values"]
    return covered(others, own) + covered([mismatch.difference for mismatch in _open(mismatches)], in_form)


def _round_otherwise(mismatches: list["NumericMismatch"], comparison: Comparison, rerun: Rerun) -> str:
    """Tries a float64 run, then perturbed ones. Returns a caveat for what is left, if there is one."""
    if not any(mismatch.may_be_rounding for mismatch in mismatches):
        return ""
    # DDP stops averaging the gradients of widened weights, so that run would vouch for a mode that forgot to.
    if not comparison.header.ranks:
        exact = rerun(eager_mode(), Variant(float64=True))
        for mismatch in _open(mismatches):
            mismatch.allow_for_float64_run(exact)
    for seed in range(1, _MAX_PERTURBED_RUNS + 1):
        waiting = [
            mismatch for mismatch in mismatches if mismatch.may_be_rounding and mismatch.needs_another_run
        ]
        if not waiting:
            break
        run = rerun(eager_mode(), Variant(perturbation=seed))
        if seed == 1 and not run.completed:
            return "eager could not be run with other roundings, so this may be rounding"
        if seed == 1 and not run.answer.process.has_rounded:
            break
        for mismatch in waiting:
            mismatch.allow_for_perturbed_run(run)
    return ""


def _account_for(outcome: Outcome, excused: list["NumericMismatch"]) -> None:
    if not excused:
        return
    most = max(excused, key=lambda mismatch: mismatch.found.largest / (mismatch.values.largest or 1))
    where = (
        f" in {place_of(most.difference)}" if len({place_of(one.difference) for one in excused}) > 1 else ""
    )
    elements = most.difference.elements
    count = f" ({elements.differing:,} of {elements.total:,} elements)" if elements else ""
    outcome.notes.append(
        f"{places([mismatch.difference for mismatch in excused])}: differs from eager by rounding only: "
        f"by up to {most.found.largest:.2g}{where}, whose largest value is {most.values.largest:.3g}{count}"
    )
    # Where a shape or a length differs, the elements were never compared.
    hidden = [
        mismatch.difference
        for mismatch in excused
        if mismatch.is_mostly_noise or mismatch.difference.aspect in ("shape", "structure")
    ]
    outcome.set_aside(hidden, _NOISE)
    # A gradient may rightly cancel to nothing, as that of a bias before a normalisation does.
    outcome.leave_unchecked([found for found in hidden if not found.of_gradient], _NOISE, "Set a `tolerance`")
