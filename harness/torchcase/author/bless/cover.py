"""Chooses few `known` entries for one symptom, given where it must and may be claimed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product

from msgspec.structs import replace

from torchcase.author.bless.param_selectors import GridPoint, ParamSelectors
from torchcase.author.bless.release_ranges import ReleaseRange, ranges_of
from torchcase.case.declaration import Known, device_type
from torchcase.modes import all_families, listed_modes


@dataclass(frozen=True, order=True)
class Place:
    mode: str
    device: str


@dataclass(frozen=True)
class Claim:
    """The torch releases for which entries must, and may, cover one mode and device."""

    needed: Sequence[ReleaseRange]
    # Also the releases that could not run this mode and device, where an entry does no harm.
    allowed: Sequence[ReleaseRange]


Claims = Mapping[Place, Mapping[GridPoint, Claim]]


def reaches(entry: Known, place: Place) -> bool:
    on_device = entry.device in (None, place.device, device_type(place.device))
    return on_device and fnmatchcase(place.mode, entry.mode or "*")


def cover(symptom: Known, claims: Claims, written: Sequence[Known], boxes: ParamSelectors) -> list[Known]:
    """Chooses the entries greedily: selectors nest almost perfectly, so the widest usable one is right."""
    met = {}
    for entry in _candidates(symptom, claims, written, boxes):
        spans, corners = ranges_of(entry.torch), boxes.selected_by(entry.params)
        reached = [(place, corner) for place in claims if reaches(entry, place) for corner in corners]
        if all(_within(span, claims[place][corner].allowed) for place, corner in reached for span in spans):
            met[entry] = {
                (place, corner, span)
                for place, corner in reached
                for span in claims[place][corner].needed
                if _within(span, spans)
            }
    chosen: list[Known] = []
    unmet = set().union(*met.values())
    while unmet:
        best = max(met.items(), key=lambda pair: len(pair[1] & unmet))[0]
        chosen.append(best)
        unmet -= met[best]
    for entry in list(chosen):
        if met[entry] <= set().union(*(met[other] for other in chosen if other != entry)):
            chosen.remove(entry)
    return sorted(chosen, key=lambda entry: (entry.mode or "", entry.device or "", ranges_of(entry.torch)))


def includes(wide: Known, narrow: Known, boxes: ParamSelectors) -> bool:
    """Says whether `wide` applies wherever `narrow` does, in modes that the case does not list too."""
    modes = (*listed_modes(), narrow.mode or "*")
    return (
        wide.device in (None, narrow.device)
        and all(fnmatchcase(m, wide.mode or "*") for m in modes if fnmatchcase(m, narrow.mode or "*"))
        and boxes.selected_by(narrow.params) <= boxes.selected_by(wide.params)
        and all(_within(span, ranges_of(wide.torch)) for span in ranges_of(narrow.torch))
    )


def _candidates(
    symptom: Known, claims: Claims, written: Sequence[Known], boxes: ParamSelectors
) -> list[Known]:
    """Lists the possible entries, best first: as written, with the written selectors, then the narrowest."""
    globs = (glob for family in all_families() for glob in family.globs)
    modes = (*sorted({place.mode for place in claims}), *globs, "*.*", None)
    devices = (None, *sorted({place.device for place in claims}))
    selectors = (*((entry.mode, entry.device) for entry in written), *product(modes, devices))
    needed = {span for here in claims.values() for claim in here.values() for span in claim.needed}
    fresh = (
        entry
        for mode, device in dict.fromkeys(selectors)
        for span in sorted(needed, reverse=True)
        for entry in _with_params(replace(symptom, mode=mode, device=device), span, claims, boxes)
    )
    return list(dict.fromkeys((*written, *fresh)))


def _with_params(entry: Known, span: ReleaseRange, claims: Claims, boxes: ParamSelectors) -> Iterator[Known]:
    reached = [here for place, here in claims.items() if reaches(entry, place)]
    usable = frozenset(
        corner
        for corner in boxes.selected_by(None)
        if all(_within(span, here[corner].allowed) for here in reached)
    )
    wanted = frozenset(corner for corner in usable if any(here[corner].needed for here in reached))
    return (replace(entry, torch=span.specifier, params=one) for one in boxes.covering(wanted, usable))


def _within(span: ReleaseRange, others: Sequence[ReleaseRange]) -> bool:
    return any(other.holds(span) for other in others)
