"""Compares what leaves a range of operators when it is compiled with what leaves it in eager."""

import re
from dataclasses import replace
from typing import Any

from torchcase.case.declaration import Header, Tolerance
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import as_finding
from torchcase.checks.compare.tree import Walk
from torchcase.execute.observation import Observation
from torchcase.explore.locate.location import WrongValue
from torchcase.explore.locate.ranges import RangeExperiments
from torchcase.modes.at_site import mode_at
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.variant import OperatorRange

# No run is asked about rounding here, so an error counts only beside the largest.
_SHARE_OF_LARGEST = 0.01
# A zero for 1e-9 is nothing beside its neighbours, until a logarithm is taken.
_RELATIVE = Header(tolerance=Tolerance(rtol=0.5, atol=0))


def first_wrong_value(
    experiments: RangeExperiments, compiled_range: OperatorRange
) -> tuple[int, WrongValue] | None:
    """Returns the first wrong value that leaves the range, after the number of its operator."""
    suspect, observing = experiments.suspect, replace(compiled_range, observes=True)
    compiled = experiments.check(observing)
    if not experiments.runner.shows(compiled):
        return None
    eager = _of_range(experiments.check(replace(observing, is_dry=True)).observation)
    sides = suspect.mode, eager, _of_range(compiled.observation)
    differences = _differences(Comparison(Header(), *sides)) or _differences(Comparison(_RELATIVE, *sides))
    alike = [found for found in differences if found.aspect == suspect.difference.aspect]
    differences = alike or [found for found in differences if found.aspect not in ("strides", "zero sign")]
    limit = _SHARE_OF_LARGEST * max(map(_error, differences), default=0)
    wrong = [found for found in differences if _error(found) >= limit]
    if not wrong:
        return None
    first = min(wrong, key=_moment)
    number, role = _key(first)
    side = mode_at(suspect.mode, suspect.difference.site).side
    return number, WrongValue(role, as_finding(replace(first, place="", call=0), side))


def _differences(comparison: Comparison) -> list[Difference]:
    walks = [
        Walk.of_call(comparison, number, part)
        for part in (lambda call: call.output, lambda call: call.gradients)
        for number, _, _ in comparison.calls()
    ]
    return [found for walk in walks for found in walk if isinstance(found, Difference)]


def _of_range(observation: Observation) -> Observation:
    record = observation.answer.operator_range
    return replace(observation, answer=Answer(calls=record.passes if record else []))


def _key(found: Difference) -> tuple[int, Any]:
    number, role, _ = found.place.split(" ", 2)
    return int(number), role


def _is_gradient(found: Difference) -> bool:
    return bool(_key(found)[1] == "gradient")


def _moment(found: Difference) -> tuple[int, bool, int, int]:
    """Orders values as they are computed. After an optimizer's step, a wrong gradient spoils results."""
    number, _ = _key(found)
    if not _is_gradient(found):
        return found.call, False, 0, number
    # The backward pass meets the operators from the last to the first.
    return int(re.findall(r"after (\d+)", found.place)[0]), True, -found.call, -number


def _error(found: Difference) -> float:
    error = found.magnitude.error if found.magnitude else None
    return 1.0 if error is None else min(error, 1.0)
