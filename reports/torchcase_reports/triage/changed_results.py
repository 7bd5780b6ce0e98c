"""Compares two sketches of a program's eager results: across commits, and across torch releases."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise, zip_longest
from typing import TypeVar

from msgspec import Struct

from torchcase_reports.formats.results import EAGER, Cell, cell_id
from torchcase_reports.formats.sketch import GRADIENT_FLOOR, MARGIN, CallSketch, Summary
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.history import release_of, release_order

# Anyone can upload results, so pairing must not take long. torchcase writes far fewer.
_MAX_PARTS = 64
_Part = TypeVar("_Part")


class ChangedValue(Struct, frozen=True):
    """An output or a gradient, or a pool of them, that differs by more than rounding."""

    # Such as `output[1]`, `gradient of model.fc.weight` or `gradients`.
    place: str
    # Such as `call 1` or `calls 3 to 8`.
    calls: str
    # None if there is no such value on that side.
    before: Summary | None
    after: Summary | None
    # Which of `inputs` and `weights` differ too.
    also_changed: tuple[str, ...] = ()


class SketchComparison(Struct, frozen=True):
    changed: tuple[ChangedValue, ...]
    # Why some values could not be compared.
    not_compared: tuple[str, ...]


class ChangedResult(Struct, frozen=True):
    """A program whose eager results differ between two of its runs."""

    before: Cell
    after: Cell
    values: tuple[ChangedValue, ...]
    job: str = ""

    @property
    def test(self) -> str:
        return eager_id(self.after)


def eager_id(cell: Cell) -> str:
    """Returns the id under which a sketch is reported, whichever cell of the program holds it."""
    return cell_id(cell.case, EAGER, cell.device, cell.params)


def compare_sketches(before: Sequence[CallSketch], after: Sequence[CallSketch]) -> SketchComparison:
    changed: list[ChangedValue] = []
    reasons: list[str] = []
    for old, new in _paired(
        before, after, lambda call: (call.name, call.first), _is_renamed_call, in_order=False
    ):
        if old and new and old.count == new.count:
            comparison = _compare_calls(old, new)
            changed += comparison.changed
            reasons += comparison.not_compared
        elif old:
            reasons.append(f"another number of calls of {old.name or 'the model'} was recorded")
    return SketchComparison(tuple(changed), tuple(dict.fromkeys(reasons)))


def _compare_calls(old: CallSketch, new: CallSketch) -> SketchComparison:
    parts, reasons = [("output", old.outputs, new.outputs)], []
    if old.gradients is None or new.gradients is None:
        if old.gradients or new.gradients:
            reasons.append("its gradients were taken on one side only")
    elif old.loss and new.loss and old.loss != new.loss:
        reasons.append("its outputs have other names, which changes the default loss and the gradients")
    else:
        parts.append(("gradient", old.gradients, new.gradients))

    calls = f"call {new.first}" if new.count == 1 else f"calls {new.first} to {new.first + new.count - 1}"
    calls += f" of {new.name}" if new.name else ""
    given = {"inputs": (old.inputs, new.inputs), "weights": (old.weights, new.weights)}
    also = tuple(name for name, (one, other) in given.items() if differs(one, other))
    changed = []
    for noun, earlier, later in parts:
        for one, other in _paired(earlier, later, lambda summary: summary.place, _is_equal, in_order=True):
            if one is None or other is None or differs(one, other):
                changed.append(ChangedValue(_place(one, other, noun), calls, one, other, also))
            elif one.left_out or other.left_out:
                reasons.append("some values vary from run to run, or are nothing but rounding")
    # The marks of a negligible gradient move with the largest one, which is then reported itself.
    own = [one for one in changed if not (_is_negligible(one.before, old) and _is_negligible(one.after, new))]
    return SketchComparison(tuple(own or changed), tuple(reasons))


def _is_negligible(summary: Summary | None, call: CallSketch) -> bool:
    if summary is None or summary not in (gradients := call.gradients or ()):
        return False
    return (summary.rms or 0) < GRADIENT_FLOOR * max(one.rms or 0 for one in gradients)


def differs(one: Summary, other: Summary) -> bool:
    """Says whether they differ by more than rounding. Two that leave out different values cannot tell."""
    if one.left_out != other.left_out:
        return False
    if (one.form, one.nan, one.inf) != (other.form, other.nan, other.inf):
        return True
    if one.exact and other.exact and one.exact != other.exact:
        return True
    allowed = MARGIN * max(one.noise, other.noise)
    marks = zip_longest(one.marks, other.marks, fillvalue=math.inf)
    return any(abs(ours - theirs) > allowed for ours, theirs in marks)


def between_releases(cells: Iterable[Cell]) -> list[ChangedResult]:
    """Compares each program's results on one torch release with those on the next."""
    found = []
    for same_program in grouped((eager_id(cell), cell) for cell in cells if cell.sketch).values():
        by_release = {release_of(cell.torch): cell for cell in same_program}
        for older, newer in pairwise(by_release[one] for one in sorted(by_release, key=release_order)):
            if changed := compare_sketches(older.sketch or (), newer.sketch or ()).changed:
                found.append(ChangedResult(older, newer, changed))
    return found


def _paired(
    before: Sequence[_Part],
    after: Sequence[_Part],
    name: Callable[[_Part], Hashable],
    is_renamed: Callable[[_Part, _Part], bool],
    in_order: bool,
) -> list[tuple[_Part | None, _Part | None]]:
    """Pairs them by name, and then by `is_renamed`. The rest are paired `in_order`, or else stand alone."""
    left: dict[Hashable, _Part] = {name(one): one for one in before[:_MAX_PARTS]}
    pairs: list[tuple[_Part | None, _Part]] = [(left.pop(name(one), None), one) for one in after[:_MAX_PARTS]]
    for index, (old, new) in enumerate(pairs):
        if old is None and (found := next((one for one in left.values() if is_renamed(one, new)), None)):
            pairs[index] = (left.pop(name(found)), new)
    for index, (old, new) in enumerate(pairs if in_order else ()):
        if old is None and left:
            pairs[index] = left.pop(next(iter(left))), new
    return [*pairs, *((old, None) for old in left.values())]


def _is_equal(one: Summary, other: Summary) -> bool:
    return not differs(one, other)


def _is_renamed_call(one: CallSketch, other: CallSketch) -> bool:
    """Says whether they got the same values and gave as many results."""
    is_alike = (one.first, len(one.outputs)) == (other.first, len(other.outputs))
    return is_alike and _is_equal(one.inputs, other.inputs) and _is_equal(one.weights, other.weights)


def _place(before: Summary | None, after: Summary | None, noun: str) -> str:
    named = after or before
    if not (named and named.place):
        return f"{noun}s"
    return named.place if noun == "output" else f"gradient of {named.place}"
