"""Makes a program's sketch, whose size is bounded: further values and later calls share summaries."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from msgspec import structs

from torchcase.case.declaration import Tolerance
from torchcase.checks.base.places import is_ignored
from torchcase.judge.checker import Checker
from torchcase.judge.runs import Runs
from torchcase.judge.sketching.steadiness import assess
from torchcase.judge.sketching.values import Key, Part, Value, measure, values_of
from torchcase.modes import eager_mode
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.collector import collector_paused
from torchcase_reports.formats.sketch import MARGIN, CallSketch, Summary
from torchcase_reports.triage.grouping import grouped

# The calls at which a `CallSketch` starts.
_FIRST_CALLS = (1, 2, 3, 9)
# Calls of further functions and modules are taken as those of one more.
_MAX_NAMES = 8
# In the first call, so many outputs or gradients have a summary each. More share one.
_MAX_APART = 4
# With more noise than this, a value would excuse any change to itself, or blind its pool.
_MAX_NOISE_ALONE = 0.1
_MAX_NOISE_IN_A_POOL = 0.02
_LEAST_NOISE = 1e-7
_IGNORED_BY = {"outputs": "values", "gradients": "gradients"}
# A value, and the number of its call within the pool.
_Member = tuple[int, Value]


@collector_paused()
def sketch_of(checker: Checker) -> tuple[CallSketch, ...] | None:
    """Returns the sketch of eager's results, or None if eager did not get to its end."""
    runs = checker.runs
    plain = _furthest_run(runs, differentiates=False)
    if plain is None or not all(one.completed for one in runs.kept_eager_runs[plain]):
        return None
    groups = _groups(runs.kept_eager_runs[plain][0].answer.calls)

    # A script's calls are differentiated only in a further run, which a compiled cell asks for.
    backward = _furthest_run(runs, differentiates=True) if runs.case.header.script else plain
    values: dict[Key, Value] = {}
    for variant in dict.fromkeys(filter(None, (backward, plain))):
        values |= _assessed(runs, variant, with_weights={calls[0] for calls in groups.values()})
    differentiated = {call.key for call in runs.kept_eager_runs[backward][0].answer.calls} if backward else ()
    by_call = grouped((key[:2], value) for key, value in _unless_ignored(values, checker).items())

    def members(calls: Sequence[str], part: Part) -> list[_Member]:
        return [(n, value) for n, call in enumerate(calls) for value in by_call.get((call, part), ())]

    sketch = []
    for (name, first), calls in groups.items():
        most_apart = _MAX_APART if first == 1 else 1
        outputs, gradients = members(calls, "outputs"), members(calls, "gradients")
        has_gradients = runs.case.header.grad and all(call in differentiated for call in calls)
        sketch.append(
            CallSketch(
                name,
                first,
                len(calls),
                _summaries(outputs, most_apart),
                _summaries(gradients, most_apart) if has_gradients else None,
                loss=_digest({value.place for _, value in outputs if value.is_float})[:4]
                if gradients
                else "",
                inputs=_unlabelled(members(calls, "inputs")),
                weights=_unlabelled(members(calls, "weights")),
            )
        )
    return tuple(sketch)


def _groups(calls: Sequence[Call]) -> dict[tuple[str, int], list[str]]:
    """Returns the keys of the calls that share a `CallSketch`, by its name and its first call.

    A refactoring may add or remove a call of a helper, which must not shift the numbers of the others.
    """
    names = [call.site.name if call.site else "" for call in calls]
    apart = list(dict.fromkeys(names))[:_MAX_NAMES]
    by_name = grouped(
        (name if name in apart else "others", call.key) for name, call in zip(names, calls, strict=True)
    )
    return {
        (name, first): group
        for name, keys in by_name.items()
        for first, end in pairwise((*_FIRST_CALLS, len(keys) + 1))
        if (group := keys[first - 1 : end - 1])
    }


def _furthest_run(runs: Runs, differentiates: bool) -> Variant | None:
    """Chooses eager's run with the most calls. A script's first may end at an assert about the compiler."""
    calls_made = {
        variant: len(run[0].answer.calls)
        for variant, run in runs.kept_eager_runs.items()
        if replace(variant, goes_past=()) == Variant(differentiates=differentiates)
    }
    return max(calls_made, key=calls_made.__getitem__, default=None)


def _assessed(runs: Runs, variant: Variant, with_weights: set[str]) -> dict[Key, Value]:
    run = runs.kept_eager_runs[variant]
    values = values_of(run, ("outputs", "gradients", "inputs", "weights"), with_weights)
    measure(values)
    assess(values, runs, variant)
    for value in values.values():
        _allow(value, runs.case.header.tolerance)
    for observation in run:
        observation.release()
    return values


def _allow(value: Value, tolerance: Tolerance) -> None:
    if value.is_float:
        allowed = (tolerance.rtol or 0) + (tolerance.atol or 0) / value.scale
        value.noise = max(value.noise, allowed / MARGIN)


def _unless_ignored(values: Mapping[Key, Value], checker: Checker) -> dict[Key, Value]:
    entries = checker.ignores(eager_mode())
    return {
        (call, part, place): value
        for (call, part, place), value in values.items()
        if not any(is_ignored(entry, _IGNORED_BY.get(part, ""), place, ()) for entry in entries)
    }


def _summaries(members: Sequence[_Member], most_apart: int) -> tuple[Summary, ...]:
    if len(members) > most_apart:
        return (_pool(members),)
    return tuple(_alone(value) for _, value in members)


def _alone(value: Value) -> Summary:
    if value.varies or value.noise > _MAX_NOISE_ALONE:
        return Summary(place=value.place, left_out=1)
    summary = _added_up([(value, 1.0)], with_integers=True)
    # Rounding can flip a few elements of an `argmax`. The marks must then do without the digest.
    is_exact = value.moments.special if value.is_float else value.digest and not value.noise
    return structs.replace(
        summary, place=value.place, form=value.form, exact=_digest([_exact(value)]) if is_exact else ""
    )


def _pool(members: Sequence[_Member]) -> Summary:
    """Sums up many values. Neither their names nor their order count, since a refactoring changes those."""
    kept = [
        ((call, re.findall(r"\[\d+\]", value.place) if "output" in value.place else (), value.form), value)
        for call, value in members
        if not value.varies and value.noise <= (_MAX_NOISE_IN_A_POOL if value.is_float else 0)
    ]
    # Each has a factor of its own, so that a change to one does not make up for a change to another.
    summary = _added_up([(value, 1 + zlib.crc32(repr(slot).encode()) / 2**33) for slot, value in kept])
    return structs.replace(
        summary,
        form=f"{len(members)} values",
        exact=_digest([(slot, _exact(value)) for slot, value in kept]),
        left_out=len(members) - len(kept),
    )


def _unlabelled(members: Sequence[_Member]) -> Summary:
    """Pools values about which a report only says whether they changed."""
    pool = _pool(members) if members else Summary()
    return Summary(exact=pool.exact, marks=pool.marks, noise=pool.noise, left_out=pool.left_out)


def _added_up(members: Sequence[tuple[Value, float]], with_integers: bool = False) -> Summary:
    arrays = [value.moments for value, _ in members if value.moments.size]
    if not arrays:
        return Summary()
    size = sum(one.size for one in arrays)
    marked = [(value, factor) for value, factor in members if value.is_float or with_integers]
    noise = math.hypot(*(factor * max(value.noise, _LEAST_NOISE) for value, factor in marked))
    each = [[factor * mark for mark in _marks(value)] for value, factor in marked]
    # One digit more than the noise leaves.
    digits = 1 - math.floor(math.log10(noise)) if noise else 0
    return Summary(
        marks=tuple(round(math.fsum(column), digits) for column in zip(*each, strict=True)),
        noise=_rounded(noise, 1),
        rms=_rounded(math.hypot(*(one.rms * math.sqrt(one.size / size) for one in arrays)), 4),
        mean=_rounded(sum(one.mean * (one.size / size) for one in arrays), 4),
        nan=sum(one.nan for one in arrays),
        inf=sum(one.inf for one in arrays),
    )


def _marks(value: Value) -> tuple[float, ...]:
    sums = (*value.moments.weighted, value.moments.mean)
    return (*(one / value.scale for one in sums), math.log(value.scale))


def _exact(value: Value) -> object:
    return value.moments.special if value.is_float else value.digest


def _digest(items: Sequence[object] | set[str]) -> str:
    return f"{zlib.crc32(repr(sorted(map(repr, items))).encode()):08x}"


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
