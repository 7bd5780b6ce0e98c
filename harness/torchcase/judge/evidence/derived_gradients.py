"""Tells a wrong gradient that follows from a wrong output from one that is a fault of its own."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from msgspec import structs

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import GROSS, Difference
from torchcase.checks.base.places import lies_under
from torchcase.checks.compare.tree import tensors_in
from torchcase.checks.gradients import is_wrong_output
from torchcase.judge.outcome import Outcome
from torchcase.worker.protocol.calls import Call
from torchcase_reports.formats.results import UNMEASURED

# Compares both sides again with these outputs left out of the backward pass. None if they cannot run so.
CompareWithout = Callable[[tuple[str, ...]], Outcome | None]
# How many times its output's error a gradient's may be, and still be taken to follow from it.
_MAX_GROWTH = 100


def separate_gradients(outcome: Outcome, comparison: Comparison, compare_without: CompareWithout) -> None:
    _drop_accumulated(outcome, comparison)
    wrong: dict[int, set[str]] = {}
    for found in filter(is_wrong_output, outcome.differences):
        wrong.setdefault(found.call, set()).add(found.place)
    errors = _largest_errors(filter(is_wrong_output, outcome.differences))
    suspects = [
        found
        for found in outcome.differences
        if found.of_gradient and found.call in wrong and not _outgrows(found, errors[found.call], comparison)
    ]
    left_out: set[str] = set()
    # The calls whose gradients may follow, and those of them that have a sound output to differentiate.
    tainted, mixed = set(), set()
    for number, eager, other in comparison.calls() if suspects else ():
        affected = _requiring_grad(eager, wrong.get(number, set())) | _requiring_grad(
            other, wrong.get(number, set())
        )
        if number in wrong and (affected or eager.accumulated):
            tainted.add(number)
            left_out |= affected | wrong[number]
            if _requiring_grad(eager, {"output"}) - affected:
                mixed.add(number)
    derived = [found for found in suspects if found.call in tainted]
    outcome.set_aside(derived, "the output that it comes from is wrong")
    errors = _largest_errors(derived)
    outcome.differences = [_with_gradient_error(found, errors, comparison) for found in outcome.differences]
    if any(found.call in mixed for found in derived) and (rest := compare_without(tuple(sorted(left_out)))):
        how = "found with the wrong outputs left out of the backward pass"
        kept = {(found.location, found.call) for found in outcome.differences}
        outcome.differences += [
            found.with_detail(how)
            for found in rest.differences
            if found.of_gradient and found.call in mixed and (found.location, found.call) not in kept
        ]


def _outgrows(gradient: Difference, output_error: float, comparison: Comparison) -> bool:
    """Says whether it is too far off to follow from outputs that are only slightly wrong."""
    # A case's own loss may make much of a small error, as a squared residual does.
    if comparison.eager.answer.calls[gradient.call - 1].accumulated:
        return False
    return _error_of(gradient) > max(GROSS, _MAX_GROWTH * output_error)


def _with_gradient_error(found: Difference, errors: dict[int, float], comparison: Comparison) -> Difference:
    """Records a wrong output's gradient error with it, so that its `known` entry can bound that too."""
    calls = comparison.eager.answer.calls
    if not (is_wrong_output(found) and found.magnitude and found.call and calls[found.call - 1].gradients):
        return found
    return replace(
        found, magnitude=structs.replace(found.magnitude, gradient_error=errors.get(found.call, 0.0))
    )


def _largest_errors(differences: Iterable[Difference]) -> dict[int, float]:
    """Returns the largest error in each call."""
    errors: dict[int, float] = {}
    for found in differences:
        errors[found.call] = max(errors.get(found.call, 0.0), _error_of(found))
    return errors


def _error_of(found: Difference) -> float:
    size = found.magnitude
    return UNMEASURED if size is None or size.error is None or size.nonfinite else min(size.error, UNMEASURED)


def _drop_accumulated(outcome: Outcome, comparison: Comparison) -> None:
    """Drops the `.grad`s to which a case's own `loss` has added a gradient that is reported already."""
    if not any(call.accumulated for call in comparison.eager.answer.calls):
        return
    first: dict[str, int] = {}
    for found in reversed(outcome.differences):
        if found.of_gradient:
            first[f"{found.place}.grad"] = found.call

    def is_echo(found: Difference) -> bool:
        return found.place in first and first[found.place] <= found.call

    outcome.differences = [found for found in outcome.differences if not is_echo(found)]


def _requiring_grad(call: Call, places: set[str]) -> set[str]:
    """Returns the outputs at these places that require grad."""
    return {
        path
        for path, tensor in tensors_in(call.output)
        if tensor.requires_grad and any(lies_under(path, place) for place in places)
    }
