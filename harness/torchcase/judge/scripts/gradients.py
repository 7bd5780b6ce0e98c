"""Compares a script's calls with eager's, and the gradients of each.

Those come from other processes, since a backward pass of ours fires hooks and changes what is compiled. For
one call, a fork of the mode's run saves a second compile. Anything but agreement is then run again.
"""

from dataclasses import replace

from msgspec import structs

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.compare.tree import tensors_in
from torchcase.checks.unchecked import unchecked
from torchcase.judge.evidence.compare import compare_with_evidence
from torchcase.judge.evidence.reruns import Rerun, always_with
from torchcase.judge.outcome import Outcome, apply_checks
from torchcase.modes import eager_mode
from torchcase.worker.protocol.variant import Variant


def compare_with_gradients(comparison: Comparison, rerun: Rerun) -> Outcome:
    outcome = compare_with_evidence(comparison, rerun)
    differentiable = {
        number
        for number, eager, _ in comparison.calls()
        if comparison.mode_of(number).recipe.differentiable
        and any(tensor.requires_grad for _, tensor in tensors_in(eager.output))
    }
    if not (differentiable and comparison.header.grad) or comparison.ignores("gradients"):
        return outcome
    differentiating = always_with(rerun, differentiates=True)
    eager = differentiating(eager_mode(), Variant())
    if agreed := _agreement_of_fork(replace(comparison, eager=eager), differentiating, differentiable):
        _take_gradients(outcome, agreed, differentiable)
        return outcome
    other = differentiating(comparison.mode, Variant())
    both = replace(comparison, eager=eager, other=other)
    if eager.completed and (deaths := apply_checks("death", both).differences):
        outcome.differences += deaths
        return outcome
    reached = min(len(eager.answer.calls), len(other.answer.calls))
    outcome.uncompared += [
        _not_differentiated(number) for number in sorted(differentiable) if number > reached
    ]
    if eager.completed and other.completed:
        refused = {number for number, call in enumerate(eager.answer.calls, 1) if call.raised}
        _take_gradients(outcome, compare_with_evidence(both, differentiating), differentiable - refused)
        outcome.omissions += [
            Omission("gradients", "eager cannot differentiate it", f"call {n}")
            for n in sorted(differentiable & refused)
        ]
    return outcome


def _agreement_of_fork(comparison: Comparison, rerun: Rerun, calls: set[int]) -> Outcome | None:
    """Compares the gradients from a fork of the mode's run. None unless those of all these calls agree."""
    forks = comparison.other.as_differentiated()
    if forks is None or not comparison.eager.completed:
        return None
    for side in (comparison.eager.answer.calls, forks.answer.calls):
        if any(number > len(side) or side[number - 1].gradients is None for number in calls):
            return None
    found = compare_with_evidence(replace(comparison, other=forks), rerun)
    return None if found.uncompared or any(map(_is_backward, found.differences)) else found


def _take_gradients(outcome: Outcome, differentiated: Outcome, calls: set[int]) -> None:
    sizes = {(found.location, found.call): found.magnitude for found in differentiated.differences}
    for index, found in enumerate(outcome.differences):
        if found.magnitude and (size := sizes.get((found.location, found.call))):
            magnitude = structs.replace(found.magnitude, gradient_error=size.gradient_error)
            outcome.differences[index] = replace(found, magnitude=magnitude)
    outcome.differences += [
        one for one in differentiated.differences if one.call in calls and _is_backward(one)
    ]
    outcome.uncompared += [found for found in differentiated.uncompared if found.of_gradient]
    outcome.omissions += [one for one in differentiated.omissions if one.check == "gradients"]
    outcome.notes += [note for note in differentiated.notes if note.startswith("gradient")]


def _is_backward(found: Difference) -> bool:
    return (
        found.of_gradient or found.aspect == "freed" or (found.check, found.during) == ("raises", "backward")
    )


def _not_differentiated(call: int) -> Difference:
    what = (
        "its gradients were not compared: the script takes another course when its calls are differentiated"
    )
    return replace(unchecked("gradients", what, "Ignore the check `gradients`"), call=call)
