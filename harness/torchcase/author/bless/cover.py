"""Chooses few `known` entries for one symptom, given where it must and may be claimed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product

from msgspec.structs import replace

from torchcase.author.bless.spans import Span, spans_of
from torchcase.case.declaration import Known, device_type
from torchcase.modes import all_families, listed_modes


@dataclass(frozen=True, order=True)
class Place:
    mode: str
    device: str


@dataclass(frozen=True)
class Claim:
    needed: Sequence[Span]
    # Also the releases that could not run this mode and device, where an entry does no harm.
    allowed: Sequence[Span]


def reaches(entry: Known, place: Place) -> bool:
    on_device = entry.device in (None, place.device, device_type(place.device))
    return on_device and fnmatchcase(place.mode, entry.mode or "*")


def cover(symptom: Known, claims: Mapping[Place, Claim], written: Sequence[Known]) -> list[Known]:
    """Greedy: the selectors nest almost perfectly, so the widest usable one is the right choice."""
    needs = {(place, span) for place, claim in claims.items() for span in claim.needed}
    met = {}
    for entry in _candidates(symptom, claims, written):
        spans = spans_of(entry.torch)
        places = [place for place in claims if reaches(entry, place)]
        if all(_within(span, claims[place].allowed) for place in places for span in spans):
            met[entry] = {(place, span) for place, span in needs if place in places and _within(span, spans)}
    chosen: list[Known] = []
    unmet = set(needs)
    while unmet and met:
        best = max(met, key=lambda entry: len(met[entry] & unmet))
        if not met[best] & unmet:
            break
        chosen.append(best)
        unmet -= met[best]
    for entry in list(chosen):
        if met[entry] <= set().union(*(met[other] for other in chosen if other != entry)):
            chosen.remove(entry)
    return sorted(chosen, key=lambda entry: (entry.mode or "", entry.device or "", spans_of(entry.torch)))


def includes(wide: Known, narrow: Known) -> bool:
    """Whether `wide` applies wherever `narrow` does, in modes that the case does not list too."""
    modes = (*listed_modes(), narrow.mode or "*")
    return (
        wide.device in (None, narrow.device)
        and all(fnmatchcase(m, wide.mode or "*") for m in modes if fnmatchcase(m, narrow.mode or "*"))
        and all(_within(span, spans_of(wide.torch)) for span in spans_of(narrow.torch))
    )


def _candidates(symptom: Known, claims: Mapping[Place, Claim], written: Sequence[Known]) -> list[Known]:
    """In order of preference: as written, with the written selectors, then the narrowest mode."""
    globs = (glob for family in all_families() for glob in family.globs)
    modes = (*sorted({place.mode for place in claims}), *globs, "*.*", None)
    devices = (None, *sorted({place.device for place in claims}))
    selectors = (*((entry.mode, entry.device) for entry in written), *product(modes, devices))
    spans = sorted({span for claim in claims.values() for span in claim.needed}, reverse=True)
    fresh = (
        replace(symptom, mode=mode, device=device, torch=span.specifier)
        for mode, device in selectors
        for span in spans
    )
    return list(dict.fromkeys((*written, *fresh)))


def _within(span: Span, others: Sequence[Span]) -> bool:
    return any(other.holds(span) for other in others)
