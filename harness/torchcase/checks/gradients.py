"""The `gradients` check: what the backward pass after each call gives."""

from collections.abc import Iterator
from dataclasses import replace

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.probe import Probe, Subject
from torchcase.checks.compare.tree import Walk
from torchcase.checks.compare.value_probe import value_probe

FREED = Wording("eager can run backward, {side} finds its graph already freed")
_WRONG_OUTPUT = ("values", "shape", "dtype", "autograd")


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    for number, eager, other in comparison.calls():
        if eager.graph_spent:
            yield Omission("gradients", "an earlier backward pass had freed its graph", f"call {number}")
        elif other.graph_spent:
            yield Difference("gradients", "freed", FREED, call=number)
        elif eager.gradients is not None and other.gradients is not None:
            walk = Walk.of_call(comparison, number, lambda call: call.gradients, "gradients")
            for path, node in eager.gradients.items():
                if path in other.gradients:
                    for found in walk.nodes(node, other.gradients[path], (path,)):
                        yield replace(found, of_gradient=True) if isinstance(found, Difference) else found
                elif path not in other.state and path not in other.inputs and node.tensor:
                    yield Omission("gradients", "the mode does not hold it under this name", path)


def _probe(subject: Subject) -> Probe:
    if subject.finding.aspect == "freed":
        return Probe(backward=True, evidence="second time")
    return value_probe(subject)


def _follows_from(found: Difference, cause: Difference) -> bool:
    if cause.check in _WRONG_OUTPUT:
        return cause.aspect != "zero sign" and cause.call <= found.call
    if cause.check == "ties":
        return found.place.removeprefix("model.") in cause.related
    return (cause.check, cause.place) == ("frozen", found.place)


CHECKS = (Check("gradients", find, _probe, position=60, follows_from=_follows_from),)
