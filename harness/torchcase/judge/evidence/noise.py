"""Sets aside the differences that eager shows too: by disagreeing with itself, or by rounding another way."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import place_of
from torchcase.judge.evidence.reruns import Rerun, against_eager, covered
from torchcase.judge.outcome import Outcome, places
from torchcase.judge.runs import SMALL_RUN_BYTES
from torchcase.modes import eager_mode
from torchcase.worker.protocol.variant import Places, Variant

if TYPE_CHECKING:
    from torchcase.judge.evidence.numeric_mismatch import NumericMismatch

_MAX_REPEATS = 12
_MAX_PERTURBED_RUNS = 48
_REPEAT = Variant(dirty_memory=True)
_UNSTEADY = "eager does not agree with itself from one run to the next"
_NOISE = "rounding alone can change it by much of its own size"


def allow_for_noise(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> None:
    others = [found for found in outcome.differences if not found.numbers]
    mismatches, unsteady, doubt = _weigh(outcome.differences, comparison, rerun)
    whole = {id(found) for found in unsteady}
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


def _weigh(
    differences: list[Difference], comparison: Comparison, rerun: Rerun
) -> tuple[list["NumericMismatch"], list[Difference], str]:
    """Makes the further runs. Returns the mismatches, the differences that vary as a whole, and a caveat."""
    mismatches = _mismatches(differences, comparison)
    others = [found for found in differences if not found.numbers]
    # Nothing that is random is so slight. So eager is repeated only if rounding does not explain it all.
    if comparison.allows_rounding and not others and _are_slight(mismatches):
        doubt = _round_otherwise(mismatches, comparison, rerun)
        if not (_open(mismatches) and against_eager(comparison, rerun(eager_mode(), _REPEAT))):
            return mismatches, [], doubt
        mismatches = _mismatches(differences, comparison)
    unsteady = _repeat_eager(mismatches, others, comparison, rerun) if others or _open(mismatches) else []
    whole = {id(found) for found in unsteady}
    mismatches = [mismatch for mismatch in mismatches if id(mismatch.difference) not in whole]
    doubt = _round_otherwise(mismatches, comparison, rerun) if comparison.allows_rounding else ""
    return mismatches, unsteady, doubt


def _mismatches(differences: list[Difference], comparison: Comparison) -> list["NumericMismatch"]:
    if not any(found.numbers for found in differences):
        return []
    # NumPy is slow to import, and seldom needed.
    from torchcase.judge.evidence.numeric_mismatch import NumericMismatch

    return [NumericMismatch(found, comparison.allows_rounding) for found in differences if found.numbers]


def _open(mismatches: Iterable["NumericMismatch"]) -> list["NumericMismatch"]:
    return [mismatch for mismatch in mismatches if not mismatch.is_excused]


def _are_slight(mismatches: list["NumericMismatch"]) -> bool:
    """Says whether each is tiny beside its own values, or for a gradient, which may cancel, the largest."""
    largest_gradient = max(
        (one.values.largest for one in mismatches if one.difference.check == "gradients"), default=0
    )
    return all(
        one.is_slight_beside(largest_gradient if one.difference.check == "gradients" else one.values.largest)
        for one in _open(mismatches)
    )


def _repeat_eager(
    mismatches: list["NumericMismatch"], others: list[Difference], comparison: Comparison, rerun: Rerun
) -> list[Difference]:
    """Returns the differences at places that vary in a way that cannot be measured."""
    run = rerun(eager_mode(), _REPEAT)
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
        exact = rerun(eager_mode(), Variant(float64=True, only=_wanted(_open(mismatches), comparison)))
        for mismatch in _open(mismatches):
            mismatch.allow_for_float64_run(exact)
    for seed in range(1, _MAX_PERTURBED_RUNS + 1):
        waiting = [
            mismatch for mismatch in mismatches if mismatch.may_be_rounding and mismatch.needs_another_run
        ]
        if not waiting:
            break
        run = rerun(eager_mode(), Variant(perturbation=seed, only=_wanted(waiting, comparison)))
        if seed == 1 and not run.completed:
            return "eager could not be run with other roundings, so this may be rounding"
        if seed == 1 and not run.answer.process.has_rounded:
            break
        for mismatch in waiting:
            mismatch.allow_for_perturbed_run(run)
        # The next run can then have the memory of its file.
        del run
    return ""


def _wanted(mismatches: list["NumericMismatch"], comparison: Comparison) -> Places | None:
    """Names the values that a further run of a large program must record. A small one's runs are shared."""
    if len(comparison.eager.tensor_bytes) <= SMALL_RUN_BYTES or comparison.header.ranks:
        return None
    found = [mismatch.difference for mismatch in mismatches]
    return Places(
        tuple(sorted({one.place for one in found if not one.of_gradient or one.is_held})),
        tuple(sorted({one.place for one in found if one.of_gradient})),
    )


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
