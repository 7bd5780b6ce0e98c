"""What a `known` entry records of its failure, so that it stops matching when that changes or grows."""

import math
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from torchcase.author.bless.cell_results import CellResult, symptom_of
from torchcase.case.declaration import Known
from torchcase_reports.formats.results import UNMEASURED, Finding

# More further calls and places would make the header hard to read.
_MAX_NAMED = 8
Bound = TypeVar("Bound", int, float)


def identified(finding: Finding) -> Known:
    """An entry for this failure, however bad."""
    origin = finding.origin or finding.users_origin
    return Known(
        check=finding.check, match=symptom_of(finding), says=finding.says or None, raised_in=origin or None
    )


def bounded(entry: Known, finding: Finding) -> Known:
    entry = replace(entry, also_in=finding.also_in if 0 < len(finding.also_in) <= _MAX_NAMED else None)
    if (size := finding.magnitude) is None:
        return entry
    return replace(
        entry,
        max_elements=finding.headroom * size.elements,
        max_nonfinite=finding.headroom * size.nonfinite or None,
        max_error=_with_room(size.error, finding),
        max_gradient_error=_with_room(size.gradient_error, finding),
    )


def widened(entry: Known, sightings: Sequence[CellResult]) -> Known:
    """With room for every finding that it describes. A bound that someone removed stays away."""
    seen = (found for one in sightings if entry.applies_to(one.target) for found in one.findings)
    findings = list(filter(entry.describes, seen))
    entry = _completed(entry, findings) if findings else entry
    for finding in findings:
        if not entry.matches(finding):
            needed = bounded(entry, finding)
            has_gradients = finding.magnitude is not None and finding.magnitude.gradient_error is not None
            entry = replace(
                entry,
                also_in=None
                if entry.also_in is None
                else tuple(dict.fromkeys(entry.also_in + finding.also_in)),
                max_elements=_larger(entry.max_elements, needed.max_elements),
                max_nonfinite=max(entry.max_nonfinite or 0, needed.max_nonfinite or 0) or None,
                max_error=_larger(entry.max_error, needed.max_error),
                max_gradient_error=_larger(entry.max_gradient_error, needed.max_gradient_error)
                if has_gradients
                else entry.max_gradient_error,
            )
    return entry


def _completed(entry: Known, findings: Sequence[Finding]) -> Known:
    """An entry that records only the start of a message, or only some of a size, gets the rest."""
    first = findings[0]
    whole = bounded(identified(first), first)
    if (
        entry.match == whole.match
        and entry.says is None
        and whole.says
        and all(map(whole.describes, findings))
    ):
        entry = replace(entry, says=whole.says, raised_in=entry.raised_in or whole.raised_in)
    if (
        entry.max_elements is not None
        and whole.max_nonfinite
        and entry.max_nonfinite is entry.max_error is None
    ):
        entry = replace(entry, max_nonfinite=whole.max_nonfinite, max_error=whole.max_error)
    if entry.max_error is not None and entry.max_gradient_error is None:
        entry = replace(entry, max_gradient_error=whole.max_gradient_error)
    return entry


def _with_room(error: float | None, finding: Finding) -> float | None:
    return None if error is None or error == UNMEASURED else _rounded_up(finding.headroom * error)


def _larger(one: Bound | None, other: Bound | None) -> Bound | None:
    return None if one is None or other is None else max(one, other)


def _rounded_up(error: float) -> float | None:
    """To one digit."""
    if not 0 < error < 1e300:
        return None if error else 0.0
    mantissa, _, exponent = f"{error:.15e}".partition("e")
    return float(f"{math.ceil(float(mantissa))}e{exponent}")
