"""The bisections that lead from a finding to an operator, and on to a part of the compiler."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchcase.explore.locate.clues import clue_in
from torchcase.explore.locate.location import Location, WrongValue
from torchcase.explore.locate.ranges import RangeExperiments
from torchcase.explore.locate.values import first_wrong_value
from torchcase.judge.scripts.endings import SHARED_ENDING
from torchcase.worker.protocol.exploring import Operator, Transformation
from torchcase.worker.protocol.variant import OperatorRange

_ALL = OperatorRange(stop=2**31)
_MAX_CULPRITS = 3
_OF_NO_VALUE = ("names", "ties", "source", "frozen", "graphs")
# Leaving out a lowering also undoes what the passes before it did, so it is the least telling of Inductor's.
_KINDS = ("pre_grad_passes", "joint_graph_passes", "post_grad_passes", "lowerings", "decomposition")


@dataclass(frozen=True)
class _Culprit:
    # The least that must be compiled, and the operator in it that goes wrong.
    compiled_range: OperatorRange
    number: int
    value: WrongValue | None
    # The same operator wherever its line runs, as in each of several blocks.
    repeats: tuple[int, ...]


def locate(experiments: RangeExperiments) -> Location:
    suspect = experiments.suspect
    if (
        suspect.mode.is_eager
        or suspect.finding.stage == "eager"
        or suspect.difference.aspect == SHARED_ENDING
    ):
        return Location("in eager", clue=clue_in(suspect.finding, ()))
    if suspect.finding.check in _OF_NO_VALUE:
        return Location("in no value")
    in_eager = experiments.finding_is(OperatorRange())
    operators = experiments.record(OperatorRange()).operators
    if in_eager == "gone" and operators and experiments.finding_is(_ALL) == "there":
        return _among(operators, experiments)
    is_dynamos = in_eager == "there" and suspect.finding.stage == "dynamo"
    # A run that failed has not captured the operator at fault, and may hold a healthy one of its name.
    clue = clue_in(suspect.finding, operators if in_eager == "gone" else ())
    return Location("in dynamo" if is_dynamos else "lost in pieces", clue=clue)


def _among(operators: Sequence[Operator], experiments: RangeExperiments) -> Location:
    suspect = experiments.suspect
    culprits = [_culprit(experiments, operators, ())]
    while len(culprits) < _MAX_CULPRITS and experiments.finding_is(_without(culprits)) == "there":
        culprits.append(_culprit(experiments, operators, _without(culprits).spared))
    is_explained = experiments.finding_is(_without(culprits)) == "gone"
    # One that the finding does not need was an effect of the split.
    needed = [
        one
        for one in culprits
        if is_explained and experiments.finding_is(_without([o for o in culprits if o is not one])) == "there"
    ]
    first, *others = needed or culprits[:1]
    is_shown = first.value is not None or suspect.difference.numbers is None
    beside = (
        n
        for n in range(first.compiled_range.start, first.compiled_range.stop)
        if n not in (first.number, *first.compiled_range.spared)
    )
    return Location(
        "confirmed" if needed and is_shown else "unconfirmed",
        operators[first.number],
        first.value,
        first.value.role == "gradient" if first.value else suspect.finding.during == "backward",
        tuple(operators[number] for number in beside),
        tuple(operators[one.number] for one in others),
        _transformation(experiments, first.compiled_range),
    )


def _without(culprits: Sequence[_Culprit]) -> OperatorRange:
    return replace(_ALL, spared=tuple(number for one in culprits for number in one.repeats))


def _culprit(
    experiments: RangeExperiments, operators: Sequence[Operator], spared: tuple[int, ...]
) -> _Culprit:
    def shows(start: int, stop: int) -> bool:
        return experiments.finding_is(OperatorRange(start, stop, spared)) == "there"

    stop = bisect.bisect_left(range(len(operators)), True, lo=1, key=lambda stop: shows(0, stop))
    # Most faults need one operator or a few, and a short range is quick to compile.
    length = 1
    while length < stop and not shows(stop - length, stop):
        length *= 2
    lengths = range(min(length, stop))
    length = bisect.bisect_left(lengths, True, lo=length // 2 + 1, key=lambda n: shows(stop - n, stop))
    compiled_range = OperatorRange(max(stop - length, 0), stop, spared)
    number, value = first_wrong_value(experiments, compiled_range) or (stop - 1, None)
    place = operators[number].name, operators[number].where
    return _Culprit(
        compiled_range,
        number,
        value,
        tuple(n for n, one in enumerate(operators) if (one.name, one.where) == place),
    )


def _transformation(experiments: RangeExperiments, compiled_range: OperatorRange) -> Transformation | None:
    def is_gone_without(skipped: Sequence[Transformation]) -> bool:
        return (
            experiments.finding_is(replace(compiled_range, skipped=tuple(one.key for one in skipped)))
            == "gone"
        )

    def among(applied: Sequence[Transformation]) -> Transformation | None:
        if not (applied and is_gone_without(applied)):
            return None
        kept = bisect.bisect_left(
            range(len(applied)), True, lo=1, key=lambda n: not is_gone_without(applied[n:])
        )
        return applied[kept - 1] if is_gone_without(applied[kept - 1 : kept]) else None

    # A run that crashes tells nothing of what it applied.
    every = experiments.record(compiled_range).transformations
    return next(filter(None, (among([one for one in every if one.kind == kind]) for kind in _KINDS)), None)
