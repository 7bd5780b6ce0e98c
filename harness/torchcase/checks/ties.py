"""The `ties` check: weights that are one tensor in eager stay one."""

from collections import defaultdict
from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.execute.observation import Observation

SPLIT = Wording("{related} are one tensor in eager and separate tensors when {side}")


def find(comparison: Comparison) -> Iterator[Difference]:
    final = comparison.other.answer.tracing.final_naming
    if final is None:
        return
    for group in _tied(comparison.eager):
        present = tuple(name for name in group if name in final.identities)
        if len({final.identities[name] for name in present}) > 1:
            yield Difference("ties", "split", SPLIT, related=present)


def _tied(eager: Observation) -> list[list[str]]:
    naming = eager.answer.tracing.final_naming
    groups = defaultdict(list)
    for name, identity in naming.identities.items() if naming else ():
        groups[identity].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _probe(context: ProbeContext) -> Probe:
    tensors = ", ".join(context.place_writer.expression(f"model.{name}") for name in context.finding.related)
    lines = (f"tied = [{tensors}]", 'assert all(tensor is tied[0] for tensor in tied), "the tie came apart"')
    return Probe(after=lines, makes_calls=not context.mode.traces)


CHECKS = (
    Check("ties", find, _probe, "every mode", position=120, has_subject=lambda eager: bool(_tied(eager))),
)
