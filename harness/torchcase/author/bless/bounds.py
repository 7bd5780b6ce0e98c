"""How bad a `known` entry lets its failure be, so that it stops matching when that grows or spreads."""

import math
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from torchcase.author.bless.sightings import Sighting
from torchcase.case.declaration import Known
from torchcase_reports.formats.results import Finding

# More further calls and places would make the header hard to read.
_MAX_NAMED = 8
Bound = TypeVar("Bound", int, float)


def bounded(entry: Known, finding: Finding) -> Known:
    size = finding.magnitude
    return replace(
        entry,
        also_in=finding.also_in if 0 < len(finding.also_in) <= _MAX_NAMED else None,
        max_elements=finding.headroom * size.elements if size else None,
        max_error=_rounded_up(finding.headroom * size.error) if size and size.error is not None else None,
    )


def widened(entry: Known, sightings: Sequence[Sighting]) -> Known:
    """With room for every finding that it describes. A bound that someone removed stays away."""
    findings = [found for seen in sightings if entry.applies_to(seen.target) for found in seen.findings]
    for finding in findings:
        if entry.describes(finding) and not entry.matches(finding):
            needed = bounded(entry, finding)
            entry = replace(
                entry,
                also_in=None
                if entry.also_in is None
                else tuple(dict.fromkeys(entry.also_in + finding.also_in)),
                max_elements=_larger(entry.max_elements, needed.max_elements),
                max_error=_larger(entry.max_error, needed.max_error),
            )
    return entry


def _larger(one: Bound | None, other: Bound | None) -> Bound | None:
    return None if one is None or other is None else max(one, other)


def _rounded_up(error: float) -> float | None:
    """To one digit."""
    if not 0 < error < 1e300:
        return None if error else 0.0
    mantissa, _, exponent = f"{error:.15e}".partition("e")
    return float(f"{math.ceil(float(mantissa))}e{exponent}")
