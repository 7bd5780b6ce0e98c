"""The `frozen` check: a call must not change whether a parameter learns."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext

CHANGED = Wording("requires_grad changed from {expected} to {actual}")


def find(comparison: Comparison) -> Iterator[Difference]:
    for number, call in enumerate(comparison.other.answer.calls, 1):
        for path, before in call.learnable.items():
            tensor = call.state[path].tensor if path in call.state else None
            if tensor and tensor.requires_grad != before:
                yield Difference("frozen", "autograd", CHANGED, path, number, str(before), str(not before))


def _probe(context: ProbeContext) -> Probe:
    flag = f"{context.value}.requires_grad"
    return Probe(
        before=(f"before = {flag}",), after=(f'assert {flag} == before, "the call changed requires_grad"',)
    )


CHECKS = (Check("frozen", find, _probe, "every mode", position=100),)
