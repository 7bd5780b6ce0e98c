"""Weighs a script's calls with their gradients.

Those come from further runs, since a backward pass of ours fires hooks and changes what is compiled.
"""

from dataclasses import replace

from msgspec import structs

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.compare.tree import tensors_in
from torchcase.checks.unchecked import unchecked
from torchcase.judge.evidence import weigh
from torchcase.judge.outcome import Outcome, apply_checks
from torchcase.judge.variation import Rerun, always_with
from torchcase.modes import eager_mode
from torchcase.worker.protocol.variant import Variant


def weigh_with_gradients(comparison: Comparison, rerun: Rerun) -> Outcome:
    outcome = weigh(comparison, rerun)
    learning = {
        number
        for number, eager, _ in comparison.calls()
        if comparison.mode_of(number).recipe.differentiable
        and any(tensor.requires_grad for _, tensor in tensors_in(eager.output))
    }
    if not (learning and comparison.header.grad) or comparison.ignores("gradients"):
        return outcome
    differentiating = always_with(rerun, differentiates=True)
    eager, other = (differentiating(mode, Variant()) for mode in (eager_mode(), comparison.mode))
    both = replace(comparison, eager=eager, other=other)
    if eager.completed and (deaths := apply_checks("death", both).differences):
        outcome.differences += deaths
        return outcome
    reached = min(len(eager.answer.calls), len(other.answer.calls))
    outcome.uncompared += [_not_differentiated(number) for number in sorted(learning) if number > reached]
    if eager.completed and other.completed:
        refused = {number for number, call in enumerate(eager.answer.calls, 1) if call.raised}
        _take_gradients(outcome, weigh(both, differentiating), learning - refused)
        outcome.omissions += [
            Omission("gradients", "eager cannot differentiate it", f"call {n}")
            for n in sorted(learning & refused)
        ]
    return outcome


def _take_gradients(outcome: Outcome, differentiated: Outcome, calls: set[int]) -> None:
    sizes = {(found.key, found.call): found.magnitude for found in differentiated.differences}
    for index, found in enumerate(outcome.differences):
        if found.magnitude and (size := sizes.get((found.key, found.call))):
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
