"""The `globals` check: a switch of torch that a call leaves differently from eager."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.quoting import quoted_entry
from torchcase_reports.errors import UserError

SWITCH = Wording("eager leaves it {expected}, {side} leaves it {actual}")
GENERATOR = Wording("{side} leaves it in another state than eager")
_DISPATCH_KEYS = ("included dispatch keys", "excluded dispatch keys")


def find(comparison: Comparison) -> Iterator[Difference]:
    for number, eager, other in comparison.calls():
        changed = [name for name, value in eager.switches.items() if other.switches[name] != value]
        # Autocast, inference mode and dispatch modes all work through dispatch keys.
        causes = [name for name in changed if name not in _DISPATCH_KEYS] or changed
        for name in causes:
            if not (name == "autocast nesting" and "autocast" in causes):
                sides = eager.switches[name], other.switches[name]
                yield Difference("globals", "switch", SWITCH, name, number, *sides)
        # Other threads may have drawn meanwhile.
        if eager.generator != other.generator and not other.in_thread:
            yield Difference("globals", "generator", GENERATOR, "random generator", number)


def _probe(context: ProbeContext) -> Probe:
    if context.finding.aspect == "generator":
        return Probe(seen="torch.rand(3).tolist()")
    reader = quoted_entry("global_flags.py", context.finding.place)
    if reader is None:
        raise UserError(f"this torchcase cannot read torch's {context.finding.place!r}. Upgrade it.")
    definitions, expression = reader
    return Probe(setup=definitions, seen=f"str({expression})")


CHECKS = (Check("globals", find, _probe, position=90),)
