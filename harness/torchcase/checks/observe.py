"""The `observe` check: the values that the case reads after its last call."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.compare.tree import Walk
from torchcase.checks.compare.value_probe import value_probe
from torchcase.execute.observation import Observation


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    made_every_call = len(list(comparison.calls())) == len(comparison.eager.answer.calls)
    if _has_observed(comparison.other) and made_every_call:
        yield from Walk(comparison, 0, lambda observation: observation.answer.declared.observed, "observe")


def _has_observed(observation: Observation) -> bool:
    return observation.answer.declared.observed is not None


CHECKS = (Check("observe", find, value_probe, position=70, has_subject=_has_observed),)
