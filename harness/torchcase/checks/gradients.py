"""The `gradients` check: what the backward pass after each call gives."""

from collections.abc import Iterator
from dataclasses import replace

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.places import root_of
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import listing
from torchcase.checks.compare.held import compare_held
from torchcase.checks.compare.tree import Walk
from torchcase.checks.compare.value_probe import value_probe
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.values import UNNAMED, Node

FREED = Wording("eager can run backward, {side} finds its graph already freed")
_NONE = Node("NoneType", "scalar", "None")
_WRONG_OUTPUT = ("values", "shape", "dtype", "autograd")


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    yield from compare_held(comparison, "gradients", at_the_end=False)
    for number, eager, other in comparison.calls():
        if eager.graph_spent:
            yield Omission("gradients", "an earlier backward pass had freed its graph", f"call {number}")
        elif other.graph_spent:
            yield Difference("gradients", "freed", FREED, call=number)
        elif eager.gradients is not None and other.gradients is not None:
            for found in _compare(comparison, number, eager.gradients, other):
                yield replace(found, of_gradient=True) if isinstance(found, Difference) else found
        elif eager.gradients and not other.raised and comparison.mode_of(number).traces:
            reason = "no output of the exported program requires grad"
            yield Omission("gradients", reason, listing(eager.gradients), hides=tuple(eager.gradients))


def _compare(
    comparison: Comparison, number: int, eager: dict[str, Node], call: Call
) -> Iterator[Difference | Omission]:
    walk = Walk.of_call(comparison, number, lambda call: call.gradients, "gradients")
    other = call.gradients or {}
    # A name that is made from a tensor's numbers does not survive rounding.
    has_renamed = any(path.startswith(UNNAMED) and path not in eager for path in other)
    for path, node in eager.items():
        is_in_graph = root_of(path) == "output" or (path.startswith(UNNAMED) and not has_renamed)
        if path in other or (is_in_graph and not comparison.mode_of(number).traces):
            yield from walk.nodes(node, other.get(path, _NONE), (path,))
        elif path not in call.state and path not in call.inputs and node.tensor:
            yield Omission("gradients", "the mode does not hold it under this name", path, hides=(path,))


def is_wrong_output(found: Difference) -> bool:
    return found.check in _WRONG_OUTPUT and found.aspect != "zero sign"


def follows_in_backward(found: Difference, cause: Difference) -> bool:
    """Says whether what a backward pass wrote merely follows from its call's wrong output."""
    return found.during == "backward" and is_wrong_output(cause) and cause.call == found.call


def _probe(context: ProbeContext) -> Probe:
    if context.finding.aspect == "freed":
        return Probe(backward=True, evidence="second time")
    return value_probe(context)


def _follows_from(found: Difference, cause: Difference) -> bool:
    if is_wrong_output(cause):
        # The judge has already tried each gradient without the wrong outputs. This is a `.grad`.
        return not found.of_gradient and cause.call <= found.call
    if cause.check == "ties":
        return found.place.removeprefix("model.") in cause.related
    return (cause.check, cause.place) == ("frozen", found.place)


CHECKS = (Check("gradients", find, _probe, position=60, follows_from=_follows_from),)
