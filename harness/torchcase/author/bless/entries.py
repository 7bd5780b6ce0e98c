"""Decides a case's new `known` entries from its results.

A symptom is an entry without its selector: it says what goes wrong, but not in which mode, device, release or
params. The entries of a symptom get new selectors when the results contradict them, and otherwise stay as
they are written.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from torchcase.author.bless.bounds import bounded, identified, widened
from torchcase.author.bless.cell_results import CellResult, symptom_of
from torchcase.author.bless.cover import Claim, Claims, Place, cover, includes, reaches
from torchcase.author.bless.param_selectors import ParamSelectors
from torchcase.author.bless.release_ranges import ranges_of, revise, union
from torchcase.case.declaration import Case, Known, device_type
from torchcase.modes.patterns import is_glob
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, Finding, cell_id


def fitted_entries(case: Case, results: Sequence[CellResult]) -> tuple[Known, ...]:
    """Returns entries under which every result is `pass` or `known`. Raises UserError if none can fit."""
    entries = list(case.header.known)
    for symptom in dict.fromkeys(_symptom(entry) for entry in entries if not _is_still_true(entry, results)):
        entries = _reselect(case, entries, symptom, results)
    # A short match may cover longer ones, so it goes first.
    findings = [(finding, result) for result in results for finding in result.findings]
    for finding, result in sorted(findings, key=lambda pair: _order(pair[0])):
        if not _is_covered(finding, result, entries):
            entries = _reselect(case, entries, _symptom_for(finding, result, entries), results)
    for finding, result in findings:
        if not _is_covered(finding, result, entries):
            raise UserError(f"{_name(case, result)}: no selector tells it from the others. Edit `known`.")
    return tuple(widened(entry, results) for entry in entries)


def _order(finding: Finding) -> tuple[int, str, str]:
    return len(symptom_of(finding)), finding.check, symptom_of(finding)


def _symptom(entry: Known) -> Known:
    return replace(entry, mode=None, device=None, torch=None, params=None)


def _symptom_for(finding: Finding, result: CellResult, entries: Sequence[Known]) -> Known:
    """Returns the symptom to record for a finding. One that is already written is preferred to a new one."""
    for symptom in map(_symptom, entries):
        if symptom.describes(finding) and symptom.applies_to(result.target):
            return symptom
    return bounded(identified(finding), finding)


def _is_still_true(entry: Known, results: Sequence[CellResult]) -> bool:
    return all(seen.shows(entry) for seen in results if seen.judges(entry) and entry.applies_to(seen.target))


def _is_covered(finding: Finding, result: CellResult, entries: Sequence[Known]) -> bool:
    return any(entry.describes(finding) and entry.applies_to(result.target) for entry in entries)


def _reselect(case: Case, entries: list[Known], symptom: Known, results: Sequence[CellResult]) -> list[Known]:
    """Returns the entries, with those of one symptom replaced by ones whose selectors fit the results."""
    written = [entry for entry in entries if _symptom(entry) == symptom]
    fresh: list[Known] = []
    selectors = ParamSelectors(case.header.params)
    for variant in _variants(case, symptom, results):
        relevant = [seen for seen in results if variant.applies_to(seen.target)]
        inherited = [replace(entry, package=variant.package) for entry in written]
        fresh += cover(variant, _claims(case, variant, inherited, relevant, selectors), inherited, selectors)

    def supersedes(wide: Known, narrow: Known) -> bool:
        return wide.package == narrow.package and includes(wide, narrow, selectors)

    # An entry that is still true may reach cells that neither the case nor the results mention.
    still_true = [entry for entry in written if _is_still_true(entry, results)]
    stay = [old for old in still_true if old in fresh or not any(supersedes(new, old) for new in fresh)]
    added = [new for new in fresh if not any(supersedes(old, new) for old in stay)]
    updated = []
    for entry in entries:
        if entry in written and entry not in stay:
            updated += added
            added = []
        else:
            updated.append(entry)
    return updated + added


def _variants(case: Case, symptom: Known, results: Sequence[CellResult]) -> list[Known]:
    """Returns the symptom itself, or one for each version of the package that explains why cells disagree."""
    ran = [seen for seen in results if seen.judges(symptom) and symptom.applies_to(seen.target)]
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


def _clashes(symptom: Known, ran: Sequence[CellResult]) -> Iterator[tuple[CellResult, CellResult]]:
    """Yields pairs of results of one cell and release, of which only the first shows the symptom."""
    same_cell = defaultdict(list)
    for seen in ran:
        same_cell[_place(seen), seen.target.combination.suffix, seen.release].append(seen)
    for group in same_cell.values():
        good = [seen for seen in group if not seen.shows(symptom)]
        yield from ((bad, other) for bad in group if bad.shows(symptom) for other in good)


def _claims(
    case: Case,
    symptom: Known,
    written: Sequence[Known],
    results: Sequence[CellResult],
    selectors: ParamSelectors,
) -> Claims:
    """Works out on which releases the symptom must and may be claimed, in each mode, device and params."""
    seen_at = defaultdict(list)
    for seen in results:
        seen_at[_place(seen), selectors.point(seen.target.combination)].append(seen)
    selected = {entry: selectors.selected_by(entry.params) for entry in written}
    claims = {}
    for place in _places(case, written, results):
        reaching = [(entry, points) for entry, points in selected.items() if reaches(entry, place)]
        claims[place] = {
            point: _claim(
                symptom, [one for one, points in reaching if point in points], seen_at[place, point]
            )
            for point in selectors.selected_by(None)
        }
    return claims


def _claim(symptom: Known, reaching: Sequence[Known], here: Sequence[CellResult]) -> Claim:
    recorded = union(span for entry in reaching for span in ranges_of(entry.torch))
    shown = {seen.release: seen.shows(symptom) for seen in here if seen.judges(symptom)}
    needed = revise(recorded, shown)
    harmless = revise(recorded, {seen.release: True for seen in here} | shown)
    return Claim(needed, union((*needed, *harmless)))


def _places(case: Case, written: Sequence[Known], results: Sequence[CellResult]) -> list[Place]:
    """Returns the modes and devices whose results the selectors must fit.

    A device that nothing names and nothing ran on is taken to behave as the case's first device does.
    Otherwise every entry from a machine without a GPU would say `device = "cpu"`.
    """
    ran = [seen.target for seen in results if seen.ran]
    modes = {EAGER, *case.header.modes, *(target.mode for target in ran)}
    modes |= {entry.mode for entry in written if entry.mode and not is_glob(entry.mode)}
    devices = {*case.header.devices[: None if case.lists_devices else 1]}
    devices |= {entry.device for entry in written if entry.device}
    # A selector for "cuda" reaches "cuda:0" too, so the one that ran speaks for both.
    devices = devices - {device_type(target.device) for target in ran} | {target.device for target in ran}
    return sorted(Place(mode, device) for mode in modes for device in devices)


def _place(result: CellResult) -> Place:
    return Place(result.target.mode, result.target.device)


def _name(case: Case, result: CellResult) -> str:
    target = result.target
    return (
        f"{cell_id(case.name, target.mode, target.device, target.combination.values)} on torch {target.torch}"
    )
