"""Decides what a `known` entry records, so that it stops matching when its failure changes or grows."""

import math
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from torchcase.author.bless.cell_results import CellResult, symptom_of
from torchcase.case.declaration import Known
from torchcase_reports.formats.fingerprint import fingerprint_of, limits_of
from torchcase_reports.formats.results import UNMEASURED, Finding

# More further calls and places would make the header hard to read.
_MAX_NAMED = 8
Bound = TypeVar("Bound", int, float)


def identified(finding: Finding) -> Known:
    """Returns an entry for this failure, however bad."""
    found = fingerprint_of(finding)
    origin = found.origin or found.users_origin
    return Known(
        check=found.check, match=symptom_of(finding), says=found.says or None, raised_in=origin or None
    )


def bounded(entry: Known, finding: Finding) -> Known:
    """Returns the entry with the finding's limits, rounded so that they read well."""
    limits = limits_of(fingerprint_of(finding))
    entry = replace(entry, also_in=limits.also_in if len(limits.also_in or ()) <= _MAX_NAMED else None)
    if limits.max_elements is None:
        return entry
    return replace(
        entry,
        max_elements=limits.max_elements,
        max_nonfinite=limits.max_nonfinite,
        max_error=_rounded_up(limits.max_error),
        max_gradient_error=_rounded_up(limits.max_gradient_error),
    )


def widened(entry: Known, results: Sequence[CellResult]) -> Known:
    """Gives the entry room for every finding that it describes. A bound that someone removed stays away."""
    seen = (found for one in results if entry.applies_to(one.target) for found in one.findings)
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
    """Gives the rest to an entry that records only the start of a message, or only some of a size."""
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


def _larger(one: Bound | None, other: Bound | None) -> Bound | None:
    return None if one is None or other is None else max(one, other)


def _rounded_up(error: float | None) -> float | None:
    """Rounds up to one digit. An error that could not be measured gets no limit."""
    if error is None or error in (UNMEASURED, 2 * UNMEASURED) or not error < 1e300:
        return None
    mantissa, _, exponent = f"{error:.15e}".partition("e")
    return float(f"{math.ceil(float(mantissa))}e{exponent}")
