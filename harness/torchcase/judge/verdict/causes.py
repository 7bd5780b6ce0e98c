"""Folds a cell's many differences into one for each cause, and leaves out what merely follows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from torchcase.checks import all_checks
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import fingerprint, listing, place_of, plural
from torchcase_reports.formats.fingerprint import identity
from torchcase_reports.formats.results import Magnitude

MAX_PLACES = 5
_MAX_NAMED = 50


def causes(differences: Sequence[Difference]) -> list[Difference]:
    """Returns the differences to report. What several ranks show alike is one, with the first's numbers."""
    alike: dict[Hashable, list[Difference]] = {}
    for ranks in dict.fromkeys(found.ranks for found in differences):
        for position, found in enumerate(_in_one_process([one for one in differences if one.ranks == ranks])):
            key = (identity(fingerprint(found), "call"), found.call, found.also_in) if ranks else position
            alike.setdefault(key, []).append(found)
    return [
        replace(group[0], ranks=tuple(rank for one in group for rank in one.ranks), magnitude=_worst(group))
        for group in alike.values()
    ]


def _in_one_process(differences: Sequence[Difference]) -> list[Difference]:
    by_place: dict[Hashable, list[Difference]] = {}
    for found in differences:
        by_place.setdefault(found.folding_key, []).append(found)
    firsts = [_with_later_calls(repeats) for repeats in by_place.values()]
    # A gradient explains nothing, and there can be thousands.
    roots = [found for found in firsts if not found.of_gradient]
    kept: list[Difference] = []
    tensors: set[tuple[int, str, int]] = set()
    for found in firsts:
        # One tensor that is both an argument and the output, or tied under two names, is one fault.
        tensor = (found.identity, found.aspect, found.call)
        is_repeat = bool(found.identity) and tensor in tensors
        follows_from = all_checks()[found.check].follows_from
        if not is_repeat and not any(root is not found and follows_from(found, root) for root in roots):
            kept.append(found)
            tensors.add(tensor)
    return _fold(kept)


def _with_later_calls(repeats: list[Difference]) -> Difference:
    # What a backward pass wrote counts only where no call showed it.
    first, *later = [found for found in repeats if not found.during] or repeats
    calls = list(
        dict.fromkeys(str(found.call) for found in later if found.call != first.call and not found.is_repeat)
    )
    if not calls:
        return replace(first, magnitude=_worst([first, *later]))
    also = f"also in {plural('call', len(calls))} {listing(calls)}"
    return replace(
        first,
        more_calls=len(calls),
        also_in=tuple(f"call {call}" for call in calls[:_MAX_NAMED]),
        magnitude=_worst([first, *later]),
    ).with_detail(also)


def _worst(differences: list[Difference]) -> Magnitude | None:
    sizes = [found.magnitude for found in differences if found.magnitude]
    if differences[0].magnitude is None:
        return None
    errors = [size.error for size in sizes if size.error is not None]
    return Magnitude(
        max(size.elements for size in sizes),
        max(errors) if len(errors) == len(sizes) else None,
        max(size.nonfinite for size in sizes),
        max((size.gradient_error for size in sizes if size.gradient_error is not None), default=None),
    )


def _fold(differences: list[Difference]) -> list[Difference]:
    """Keeps a few places for each check, since one wrong layer can show in hundreds of parameters."""
    groups: dict[tuple[str, str], list[Difference]] = {}
    for found in differences:
        groups.setdefault((found.check, found.aspect), []).append(found)
    folded = []
    for group in groups.values():
        shown, rest = group[:MAX_PLACES], group[MAX_PLACES:]
        if rest:
            likewise = f"likewise {listing(map(place_of, rest))}"
            last, others = shown[-1], tuple(found.place for found in rest[:_MAX_NAMED])
            last = replace(
                last, more_places=len(rest), also_in=last.also_in + others, magnitude=_worst([last, *rest])
            )
            shown[-1] = last.with_detail(likewise)
        folded += shown
    return folded
