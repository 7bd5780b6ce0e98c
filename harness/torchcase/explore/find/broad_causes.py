"""Knows the faults that dozens of torch's operators show alike, so that one case can stand for them all.

This is mostly for torch's samples. It errs towards merging: the summary names each operator that was merged,
and a search of that one alone writes its case.
"""

from torchcase.explore.find.cause import Harm
from torchcase.explore.find.leads import Lead
from torchcase.explore.find.program import Change, Kind
from torchcase.explore.find.variations.values import EXTREME, HUGE_INTEGERS, NOT_FINITE, OWN

# What a finding needs one of these for is seldom the operator's own doing.
_AROUND_THE_OPERATOR = {
    Kind.SHARING,
    Kind.GUARDED,
    Kind.WRITE_AFTER,
    Kind.IN_PLACE,
    Kind.NEIGHBOUR_BEFORE,
    Kind.NEIGHBOUR_AFTER,
}


def is_broadly_alike(known: Lead, lead: Lead) -> bool:
    """Says whether a lead likely has the cause of a `known` one, which has only the changes it needs."""
    # Eager has no kernel for a dtype, and the compiler's decomposition never asks for one.
    if all(one.refusal.startswith("NotImplementedError") for one in (known, lead)):
        return True
    is_torchs = known.variant.start.is_torchs and lead.variant.start.is_torchs
    harm, values = lead.symptom.harm, {known.values, lead.values}
    if not is_torchs or known.symptom != lead.symptom or harm is Harm.ERROR:
        return False
    if lead.symptom.detail in ("zero sign", "strides"):
        return True
    if harm >= Harm.METADATA or harm is Harm.ALIASING:
        has_like_values = (known.values == OWN) == (lead.values == OWN)
        return has_like_values and _kinds(known) <= _kinds(lead)
    return (
        # An intermediate result that leaves the dtype's range.
        values <= EXTREME
        # An integer that passes through a float, or a wider integer.
        or values <= HUGE_INTEGERS
        # The gradient at a NaN or an infinity.
        or (harm is Harm.GRADIENTS and values <= NOT_FINITE)
        # A Python number that the tensor's dtype cannot hold.
        or Kind.EXTREME_NUMBER in _kinds(known) & _kinds(lead)
        # An integer that does not wrap between two fused operators.
        or all(_has_integers(one) and _surroundings(one) for one in (known, lead))
        or bool(_surroundings(known) and _surroundings(known) <= _surroundings(lead))
    )


def _kinds(lead: Lead) -> set[Kind]:
    return {Kind.DTYPE if change.kind.is_dtype else change.kind for change in lead.variant.changes}


def _surroundings(lead: Lead) -> set[Change]:
    return {change for change in lead.variant.changes if change.kind in _AROUND_THE_OPERATOR}


def _has_integers(lead: Lead) -> bool:
    return any(change.label in ("int8", "uint8", "int16") for change in lead.variant.changes)
