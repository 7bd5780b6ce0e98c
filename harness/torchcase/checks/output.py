"""The checks of what a call returns: one walk over the output, with a check for each side of a value."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import listing
from torchcase.checks.compare.tree import Walk
from torchcase.checks.compare.value_probe import value_probe


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    for number, _, _ in comparison.calls():
        yield from Walk.of_call(comparison, number, lambda call: call.output)
    answer = comparison.other.answer
    if answer.tracing.detached:
        yield Omission(
            "autograd", f"export makes {listing(answer.tracing.detached)} a constant: no module holds it"
        )
    if answer.declared.source_changed:
        later_calls = f"calls after call {len(answer.calls)}"
        yield Omission(
            "values",
            "the generator changed what export had traced",
            later_calls,
            from_call=len(answer.calls) + 1,
        )
    for number, pair in enumerate(zip(comparison.eager.answer.calls, answer.calls, strict=False), 1):
        if any(call.device_failed for call in pair):
            reason = "nothing can be read or run after the device's error"
            yield Omission("values", reason, f"calls from call {number}", from_call=number)


def _values_probe(context: ProbeContext) -> Probe:
    # With no place, it is the number of calls that differs.
    return value_probe(context) if context.finding.place else Probe(seen="number")


def _follows_from_grad_mode(found: Difference, cause: Difference) -> bool:
    return (cause.check, cause.place) == ("globals", "grad mode") and cause.call < found.call


CHECKS = (
    Check("values", find, _values_probe, position=20),
    *(
        Check(name, find, value_probe, position=20)
        for name in ("dtype", "shape", "strides", "device", "type")
    ),
    Check("autograd", find, value_probe, position=20, follows_from=_follows_from_grad_mode),
)
