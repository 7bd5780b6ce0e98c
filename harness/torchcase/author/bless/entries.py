"""Decides a case's new `known` entries. Those of a symptom that already fits are left as they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from torchcase.author.bless import release_ranges
from torchcase.author.bless.bounds import bounded, identified, widened
from torchcase.author.bless.cell_results import Sighting, symptom_of
from torchcase.author.bless.cover import Claim, Claims, Place, cover, includes, reaches
from torchcase.author.bless.param_selectors import Boxes
from torchcase.case.declaration import Case, Known, device_type
from torchcase.modes.patterns import is_glob
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, Finding, cell_id


def fitted_entries(case: Case, sightings: Sequence[Sighting]) -> tuple[Known, ...]:
    """Raises UserError where no entries can fit."""
    entries = list(case.header.known)
    for symptom in dict.fromkeys(_symptom(entry) for entry in entries if not _holds(entry, sightings)):
        entries = _refit(case, entries, symptom, sightings)
    # A short match may cover longer ones, so it goes first.
    findings = [(finding, sighting) for sighting in sightings for finding in sighting.findings]
    for finding, sighting in sorted(findings, key=lambda pair: _order(pair[0])):
        if not _is_covered(finding, sighting, entries):
            entries = _refit(case, entries, _symptom_for(finding, sighting, entries), sightings)
    for finding, sighting in findings:
        if not _is_covered(finding, sighting, entries):
            raise UserError(f"{_name(case, sighting)}: no selector tells it from the others. Edit `known`.")
    return tuple(widened(entry, sightings) for entry in entries)


def _order(finding: Finding) -> tuple[int, str, str]:
    return len(symptom_of(finding)), finding.check, symptom_of(finding)


def _symptom(entry: Known) -> Known:
    """The entry without its mode, device, releases and params."""
    return replace(entry, mode=None, device=None, torch=None, params=None)


def _symptom_for(finding: Finding, sighting: Sighting, entries: Sequence[Known]) -> Known:
    """A match that someone chose is extended rather than given a twin."""
    for symptom in map(_symptom, entries):
        if symptom.describes(finding) and symptom.applies_to(sighting.target):
            return symptom
    return bounded(identified(finding), finding)


def _holds(entry: Known, sightings: Sequence[Sighting]) -> bool:
    return all(
        seen.shows(entry) for seen in sightings if seen.judges(entry) and entry.applies_to(seen.target)
    )


def _is_covered(finding: Finding, sighting: Sighting, entries: Sequence[Known]) -> bool:
    return any(entry.describes(finding) and entry.applies_to(sighting.target) for entry in entries)


def _refit(case: Case, entries: list[Known], symptom: Known, sightings: Sequence[Sighting]) -> list[Known]:
    written = [entry for entry in entries if _symptom(entry) == symptom]
    fresh: list[Known] = []
    boxes = Boxes(case.header.params)
    for variant in _variants(case, symptom, sightings):
        relevant = [seen for seen in sightings if variant.applies_to(seen.target)]
        inherited = [replace(entry, package=variant.package) for entry in written]
        fresh += cover(variant, _claims(case, variant, inherited, relevant, boxes), inherited, boxes)

    def supersedes(wide: Known, narrow: Known) -> bool:
        return wide.package == narrow.package and includes(wide, narrow, boxes)

    # A sound entry may reach cells that neither the case nor the results mention.
    sound = [entry for entry in written if _holds(entry, sightings)]
    stay = [old for old in sound if old in fresh or not any(supersedes(new, old) for new in fresh)]
    added = [new for new in fresh if not any(supersedes(old, new) for old in stay)]
    result = []
    for entry in entries:
        if entry in written and entry not in stay:
            result += added
            added = []
        else:
            result.append(entry)
    return result + added


def _variants(case: Case, symptom: Known, sightings: Sequence[Sighting]) -> list[Known]:
    """The symptom itself, or one for each version of the package that explains why cells disagree."""
    ran = [seen for seen in sightings if seen.judges(symptom) and symptom.applies_to(seen.target)]
    clashes = list(_clashes(symptom, ran))
    if not clashes:
        return [symptom]
    for name in sorted(set.intersection(*(set(seen.target.packages) for seen in ran))):
        pins = sorted({f"{name}=={seen.target.packages[name]}" for seen in ran})
        variants = [replace(symptom, package=pin) for pin in pins]
        if not any(v.applies_to(a.target) and v.applies_to(b.target) for v in variants for a, b in clashes):
            return variants
    bad, good = clashes[0]
    raise UserError(
        f"{_name(case, bad)} has the {symptom.check} finding {symptom.match!r} in one run ({bad.label}) "
        f"and not in another ({good.label}), so no `known` entry fits both. Bless one of them alone."
    )


def _clashes(symptom: Known, ran: Sequence[Sighting]) -> Iterator[tuple[Sighting, Sighting]]:
    twins = defaultdict(list)
    for seen in ran:
        twins[_place(seen), seen.target.combination.suffix, seen.release].append(seen)
    for group in twins.values():
        good = [seen for seen in group if not seen.shows(symptom)]
        yield from ((bad, other) for bad in group if bad.shows(symptom) for other in good)


def _claims(
    case: Case, symptom: Known, written: Sequence[Known], sightings: Sequence[Sighting], boxes: Boxes
) -> Claims:
    seen_at = defaultdict(list)
    for seen in sightings:
        seen_at[_place(seen), boxes.corner(seen.target.combination)].append(seen)
    members = {entry: boxes.members(entry.params) for entry in written}
    claims = {}
    for place in _places(case, written, sightings):
        reaching = [(entry, corners) for entry, corners in members.items() if reaches(entry, place)]
        claims[place] = {
            corner: _claim(
                symptom, [one for one, corners in reaching if corner in corners], seen_at[place, corner]
            )
            for corner in boxes.members(None)
        }
    return claims


def _claim(symptom: Known, reaching: Sequence[Known], here: Sequence[Sighting]) -> Claim:
    recorded = release_ranges.union(
        span for entry in reaching for span in release_ranges.spans_of(entry.torch)
    )
    shown = {seen.release: seen.shows(symptom) for seen in here if seen.judges(symptom)}
    needed = release_ranges.revise(recorded, shown)
    harmless = release_ranges.revise(recorded, {seen.release: True for seen in here} | shown)
    return Claim(needed, release_ranges.union((*needed, *harmless)))


def _places(case: Case, written: Sequence[Known], sightings: Sequence[Sighting]) -> list[Place]:
    """The modes and devices that get a say.

    A device that nothing names and nothing ran on is taken to behave as the case's first device does.
    Otherwise every entry from a machine without a GPU would say `device = "cpu"`.
    """
    ran = [seen.target for seen in sightings if seen.ran]
    modes = {EAGER, *case.header.modes, *(target.mode for target in ran)}
    modes |= {entry.mode for entry in written if entry.mode and not is_glob(entry.mode)}
    devices = {*case.header.devices[: None if case.lists_devices else 1]}
    devices |= {entry.device for entry in written if entry.device}
    # A selector for "cuda" reaches "cuda:0" too, so the one that ran speaks for both.
    devices = devices - {device_type(target.device) for target in ran} | {target.device for target in ran}
    return sorted(Place(mode, device) for mode in modes for device in devices)


def _place(sighting: Sighting) -> Place:
    return Place(sighting.target.mode, sighting.target.device)


def _name(case: Case, sighting: Sighting) -> str:
    target = sighting.target
    return (
        f"{cell_id(case.name, target.mode, target.device, target.combination.values)} on torch {target.torch}"
    )
