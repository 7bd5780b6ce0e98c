"""The `state` check: what a call leaves in the module, and in the outer values that its code reaches."""

from collections.abc import Iterator
from dataclasses import replace

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.places import lies_under, root_of
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import listing
from torchcase.checks.compare.held import compare_held
from torchcase.checks.compare.tree import ABSENT, Walk, after_backward, is_the_calls_doing, node_at
from torchcase.checks.compare.value_probe import value_probe
from torchcase.checks.gradients import follows_in_backward
from torchcase.execute.observation import Observation
from torchcase.worker.protocol.values import Node


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    for number, _, _ in comparison.calls():
        walk = Walk.of_call(
            comparison, number, lambda call: call.state, "state", comparison.mode_of(number).traces
        )
        yield from (found for found in walk if _counts(found, comparison))
    later = after_backward(
        comparison, "state", lambda call: call.state, lambda call: call.state_after_backward
    )
    yield from (found for found in later if _counts(found, comparison))
    yield from compare_held(comparison, "state", at_the_end=True)
    if unwatched := comparison.eager.answer.declared.unwatched:
        yield Omission("state", "the calls write to it, but it is an installed package's", listing(unwatched))
    if comparison.mode.traces:
        yield from _lost_in_tracing(comparison)


def _counts(found: Difference | Omission, comparison: Comparison) -> bool:
    if isinstance(found, Omission):
        return True
    if not is_the_calls_doing(found, comparison, lambda call: call.state):
        return False
    now, before = [], []
    for answer in (comparison.eager.answer, comparison.other.answer):
        call = answer.calls[found.call - 1]
        now.append(node_at(found.place, (call.state_after_backward if found.during else None) or call.state))
        before.append(node_at(found.place, answer.declared.initial_state))
    # A plain value that neither side changed, such as a start time, is not the mode's doing.
    if now == before and not any(node and node.tensor for node in now):
        return False
    # Keys that come or go are found with their values. That leaves their order.
    keys = [sorted(node.text.split(", ")) for node in now if node and node.kind == "form"]
    return len(keys) < 2 or found.aspect == "type" or keys[0] == keys[1]


def _lost_in_tracing(comparison: Comparison) -> Iterator[Omission]:
    state, other = _written_or_held(comparison.eager), comparison.other.answer
    if any(not node.tensor and not path.endswith(".training") for path, node in state.items()):
        yield Omission("state", "export does not replay changes to them", "non-tensor attributes")
    kept = other.calls[-1].state if other.calls else state
    unseen = [
        path
        for path, node in state.items()
        if path not in kept and _digest(node) not in ("", _digest(other.tracing.source_before.get(path)))
    ]
    if unseen:
        yield Omission("state", "the exported program does not hold it under this name", listing(unseen))


def _last_state(observation: Observation) -> dict[str, Node]:
    calls = observation.answer.calls
    return calls[-1].state if calls else {}


def _digest(node: Node | None) -> str:
    return node.tensor.elements.digest if node and node.tensor and node.tensor.elements else ""


def _has_state(eager: Observation) -> bool:
    return any(not path.endswith(".training") for path in _written_or_held(eager))


def _written_or_held(eager: Observation) -> dict[str, Node]:
    """Returns the state after the last call, less the plain values that never change."""
    initial = eager.answer.declared.initial_state
    return {path: node for path, node in _last_state(eager).items() if node != initial.get(path)}


def _follows_from(found: Difference, cause: Difference) -> bool:
    if follows_in_backward(found, cause):
        return True
    if found.aspect == cause.aspect == "structure" and ABSENT in (found.expected, found.actual):
        # A container that only one side has, and whose contents are findings already.
        is_part = cause.place != found.place and lies_under(cause.place, found.place)
        if is_part and not cause.place.endswith(".grad"):
            return True
    if cause.check == "observe":
        # An outer store that observe() reads as well.
        return root_of(found.place) != "model"
    return found.aspect == "autograd" and (cause.check, cause.place) == ("frozen", found.place)


def _probe(context: ProbeContext) -> Probe:
    return value_probe(replace(context, place_writer=replace(context.place_writer, parts_of_call=())))


CHECKS = (Check("state", find, _probe, position=50, has_subject=_has_state, follows_from=_follows_from),)
