"""How wrong a `known` entry lets the numbers be, so that it stops matching when they get much worse."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from torchcase.author.bless.sightings import Sighting
from torchcase.case.declaration import Known
from torchcase_reports.formats.results import Finding

# Wrong numbers vary between CPUs.
_HEADROOM = 2


def bounded(entry: Known, finding: Finding) -> Known:
    size = finding.magnitude
    if size is None:
        return entry
    error = None if size.error is None else _rounded_up(_HEADROOM * size.error)
    return replace(entry, max_elements=_HEADROOM * size.elements, max_error=error)


def widened(entry: Known, sightings: Sequence[Sighting]) -> Known:
    """With room for every finding that it describes. A bound that someone removed stays away."""
    findings = (found for seen in sightings if entry.applies_to(seen.target) for found in seen.findings)
    for finding in findings:
        if entry.describes(finding) and not entry.matches(finding):
            needed = bounded(replace(entry, max_elements=None, max_error=None), finding)
            elements, errors = (entry.max_elements, needed.max_elements), (entry.max_error, needed.max_error)
            entry = replace(
                entry,
                max_elements=None if None in elements else max(filter(None, elements), default=0),
                max_error=None if None in errors else max(filter(None, errors), default=0.0),
            )
    return entry


def _rounded_up(error: float) -> float | None:
    """To one digit."""
    if not 0 < error < 1e300:
        return None if error else 0.0
    mantissa, _, exponent = f"{error:e}".partition("e")
    return float(f"{math.ceil(float(mantissa))}e{exponent}")
