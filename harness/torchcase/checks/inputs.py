"""The `inputs` check: what a call leaves in its arguments."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.compare.tree import Walk, after_backward, is_the_calls_doing
from torchcase.checks.compare.value_probe import value_probe
from torchcase.checks.gradients import follows_in_backward
from torchcase.execute.observation import Observation


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    for number, _, _ in comparison.calls():
        traces = comparison.mode_of(number).traces
        walk = Walk.of_call(comparison, number, lambda call: call.inputs, "inputs", traces)
        yield from (
            found for found in walk if is_the_calls_doing(found, comparison, lambda call: call.inputs)
        )
    yield from after_backward(
        comparison, "inputs", lambda call: call.inputs, lambda call: call.inputs_after_backward
    )


def _has_arguments(eager: Observation) -> bool:
    return any(call.inputs for call in eager.answer.calls)


CHECKS = (
    Check(
        "inputs", find, value_probe, position=40, has_subject=_has_arguments, follows_from=follows_in_backward
    ),
)
