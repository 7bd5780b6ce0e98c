"""Tells a wrong gradient that follows from a wrong output from one that is a fault of its own."""

from collections.abc import Callable

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.places import lies_under
from torchcase.checks.compare.tree import tensors_in
from torchcase.checks.gradients import is_wrong_output
from torchcase.judge.weighed import Weighed
from torchcase.worker.protocol import Call

# Weighs both sides again with these outputs left out of the backward pass. None if they cannot run so.
WeighWithout = Callable[[tuple[str, ...]], Weighed | None]


def separate_gradients(weighed: Weighed, comparison: Comparison, weigh_without: WeighWithout) -> None:
    _drop_accumulated(weighed, comparison)
    wrong: dict[int, set[str]] = {}
    for found in filter(is_wrong_output, weighed.differences):
        wrong.setdefault(found.call, set()).add(found.place)
    suspects = [found for found in weighed.differences if found.of_gradient and found.call in wrong]
    left_out: set[str] = set()
    # The calls whose gradients may follow, and those of them that have a sound output to differentiate.
    tainted, mixed = set(), set()
    for number, eager, other in comparison.calls() if suspects else ():
        spoilt = _learning(eager, wrong.get(number, set())) | _learning(other, wrong.get(number, set()))
        if number in wrong and (spoilt or eager.accumulated):
            tainted.add(number)
            left_out |= spoilt | wrong[number]
            if _learning(eager, {"output"}) - spoilt:
                mixed.add(number)
    followers = [found for found in suspects if found.call in tainted]
    weighed.set_aside(followers, "the output that it comes from is wrong")
    if any(found.call in mixed for found in followers) and (rest := weigh_without(tuple(sorted(left_out)))):
        how = "found with the wrong outputs left out of the backward pass"
        weighed.differences += [
            found.with_detail(how) for found in rest.differences if found.of_gradient and found.call in mixed
        ]


def _drop_accumulated(weighed: Weighed, comparison: Comparison) -> None:
    """A case's own `loss` adds each wrong gradient to `.grad`, where it would be found again."""
    if not any(call.accumulated for call in comparison.eager.answer.calls):
        return
    first: dict[str, int] = {}
    for found in reversed(weighed.differences):
        if found.of_gradient:
            first[f"{found.place}.grad"] = found.call

    def is_echo(found: Difference) -> bool:
        return found.place in first and first[found.place] <= found.call

    weighed.differences = [found for found in weighed.differences if not is_echo(found)]


def _learning(call: Call, places: set[str]) -> set[str]:
    """The outputs at these places that require grad."""
    return {
        path
        for path, tensor in tensors_in(call.output)
        if tensor.requires_grad and any(lies_under(path, place) for place in places)
    }
