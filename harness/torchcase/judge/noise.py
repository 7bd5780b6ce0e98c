"""Sets aside the differences that eager shows too: by disagreeing with itself, or by rounding another way."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import place_of
from torchcase.judge.outcome import Outcome, places
from torchcase.judge.variation import Rerun, against_eager, covered
from torchcase.modes import eager_mode
from torchcase.worker.protocol.variant import Variant

if TYPE_CHECKING:
    from torchcase.judge.dispute import Dispute

_MAX_REPEATS = 12
_MAX_NUDGED_RUNS = 48
_UNSTEADY = "eager does not agree with itself from one run to the next"
_NOISE = "rounding alone can change it by much of its own size"


def allow_for_noise(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> None:
    allows_rounding = comparison.allows_rounding
    disputes = [_dispute(found, allows_rounding) for found in outcome.differences if found.numbers]
    others = [found for found in outcome.differences if not found.numbers]
    unsteady: list[Difference] = []
    if others or _open(disputes):
        unsteady = _repeat_eager(disputes, others, comparison, rerun)
    whole = {id(found) for found in unsteady}
    disputes = [dispute for dispute in disputes if id(dispute.difference) not in whole]
    doubt = _round_otherwise(disputes, comparison, rerun) if allows_rounding else ""

    left = {id(each.difference): each.remainder().with_detail(doubt) for each in _open(disputes)}
    left |= {id(found): found for found in others if id(found) not in whole}
    outcome.differences = [left[id(found)] for found in outcome.differences if id(found) in left]
    outcome.set_aside(
        unsteady + [dispute.difference for dispute in disputes if dispute.is_unsteady], _UNSTEADY
    )
    drowned = [dispute.difference for dispute in disputes if dispute.is_drowned]
    outcome.leave_unchecked(unsteady + drowned, _UNSTEADY, "Seed what is random in it")
    _account_for(outcome, [dispute for dispute in disputes if dispute.is_excused and not dispute.is_unsteady])


def _dispute(difference: Difference, allows_rounding: bool) -> "Dispute":
    # NumPy is slow to import, and seldom needed.
    from torchcase.judge.dispute import Dispute

    return Dispute(difference, allows_rounding)


def _open(disputes: Iterable["Dispute"]) -> list["Dispute"]:
    return [dispute for dispute in disputes if not dispute.is_excused]


def _repeat_eager(
    disputes: list["Dispute"], others: list[Difference], comparison: Comparison, rerun: Rerun
) -> list[Difference]:
    """Returns the differences at places that vary in a way that cannot be measured."""
    run = rerun(eager_mode(), Variant(dirty_memory=True))
    own = against_eager(comparison, run)
    measured = {(place_of(found), found.call) for found in own if found.numbers}
    varying = [one for one in _open(disputes) if (place_of(one.difference), one.difference.call) in measured]
    for number in range(_MAX_REPEATS):
        if listeners := [dispute for dispute in varying if dispute.wants_witness]:
            run = rerun(eager_mode(), Variant(afresh=True)) if number else run
            for dispute in listeners:
                dispute.hear_repeat(run)
    for dispute in varying:
        dispute.allow_for_rare_outcomes()
    in_form = [found for found in own if found.elements is None and found.aspect != "values"]
    return covered(others, own) + covered([dispute.difference for dispute in _open(disputes)], in_form)


def _round_otherwise(disputes: list["Dispute"], comparison: Comparison, rerun: Rerun) -> str:
    """Returns the doubt that stays with what is left, if any."""
    if not any(dispute.may_be_rounding for dispute in disputes):
        return ""
    # DDP stops averaging the gradients of widened weights, so that run would vouch for a mode that forgot to.
    if not comparison.header.ranks:
        exact = rerun(eager_mode(), Variant(float64=True))
        for dispute in _open(disputes):
            dispute.consult_float64(exact)
    for seed in range(1, _MAX_NUDGED_RUNS + 1):
        listeners = [dispute for dispute in disputes if dispute.may_be_rounding and dispute.wants_witness]
        if not listeners:
            break
        run = rerun(eager_mode(), Variant(perturbation=seed))
        if seed == 1 and not run.completed:
            return "eager could not be run with other roundings, so this may be rounding"
        if seed == 1 and not run.answer.process.has_rounded:
            break
        for dispute in listeners:
            dispute.hear_nudged(run)
    return ""


def _account_for(outcome: Outcome, excused: list["Dispute"]) -> None:
    if not excused:
        return
    most = max(excused, key=lambda dispute: dispute.found.largest / (dispute.values.largest or 1))
    where = (
        f" in {place_of(most.difference)}" if len({place_of(one.difference) for one in excused}) > 1 else ""
    )
    elements = most.difference.elements
    count = f" ({elements.differing:,} of {elements.total:,} elements)" if elements else ""
    outcome.notes.append(
        f"{places([dispute.difference for dispute in excused])}: differs from eager by rounding only: "
        f"by up to {most.found.largest:.2g}{where}, whose largest value is {most.values.largest:.3g}{count}"
    )
    # Where a shape or a length differs, the elements were never compared.
    hidden = [
        dispute.difference
        for dispute in excused
        if dispute.is_mostly_noise or dispute.difference.aspect in ("shape", "structure")
    ]
    outcome.set_aside(hidden, _NOISE)
    # A gradient may rightly cancel to nothing, as that of a bias before a normalisation does.
    outcome.leave_unchecked([found for found in hidden if not found.of_gradient], _NOISE, "Set a `tolerance`")
