"""Reports a cause once, and leaves out what merely follows from it."""

from collections.abc import Sequence
from dataclasses import replace

from torchcase.checks.comparison import Difference, listing

MAX_PLACES = 5
_WRONG_OUTPUT = ("values", "shape", "dtype", "autograd")


def causes(differences: Sequence[Difference]) -> list[Difference]:
    kept: list[Difference] = []
    by_place: dict[tuple[str, str, str], list[Difference]] = {}
    for found in differences:
        by_place.setdefault(found.key, []).append(found)
    firsts = [_with_later_calls(repeats) for repeats in by_place.values()]
    roots = [found for found in firsts if found.check != "gradients"]
    tensors: set[tuple[int, str, int]] = set()
    for found in firsts:
        # One tensor that is both an argument and the output, or tied under two names, is one fault.
        tensor = (found.identity, found.aspect, found.call)
        if not (found.identity and tensor in tensors) and not any(_explains(root, found) for root in roots):
            kept.append(found)
            tensors.add(tensor)
    return _fold(kept)


def _explains(cause: Difference, found: Difference) -> bool:
    if cause is found:
        return False
    if found.check == "gradients":
        wrong_output = (
            cause.check in _WRONG_OUTPUT and cause.aspect != "zero sign" and cause.call <= found.call
        )
        return wrong_output or found.place.removeprefix("gradient of ") in cause.involves
    if found.check == "state" and cause.check == "observe":
        # An outer store that observe() reads as well.
        return not found.place.startswith("model")
    if found.check == "state" and found.aspect == "autograd":
        return cause.check == "frozen" and cause.place == found.place
    if found.check == "graphs" and found.aspect == "min_graphs":
        return cause.check == "raises"
    if found.check == "autograd":
        return cause.place == "grad mode" and cause.call < found.call
    return False


def _with_later_calls(repeats: list[Difference]) -> Difference:
    first, *later = repeats
    calls = list(dict.fromkeys(str(found.call) for found in later if found.call != first.call))
    if not calls:
        return first
    also = f"also in call{'s' * (len(calls) > 1)} {listing(calls)}"
    return replace(first, detail=f"{first.detail}\n{also}".strip(), more_calls=len(calls))


def _fold(differences: list[Difference]) -> list[Difference]:
    """One wrong layer can show in hundreds of parameters."""
    groups: dict[tuple[str, str], list[Difference]] = {}
    for found in differences:
        groups.setdefault((found.check, found.aspect), []).append(found)
    folded = []
    for group in groups.values():
        shown, rest = group[:MAX_PLACES], group[MAX_PLACES:]
        if rest:
            last = shown[-1]
            more = f"likewise {listing(found.place for found in rest)}"
            shown[-1] = replace(last, detail=f"{last.detail}\n{more}".strip(), more_places=len(rest))
        folded += shown
    return folded
