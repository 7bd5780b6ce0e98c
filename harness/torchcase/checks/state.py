"""The `state` check: what a call leaves in the module, and in the outer values that its code names."""

from collections.abc import Iterator
from dataclasses import replace

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.places import root_of
from torchcase.checks.base.probe import Probe, Subject
from torchcase.checks.base.words import listing
from torchcase.checks.compare.tree import Walk
from torchcase.checks.compare.value_probe import value_probe
from torchcase.execute.observation import Observation
from torchcase.worker.protocol import Node


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    for number, _, _ in comparison.calls():
        yield from Walk.of_call(comparison, number, lambda call: call.state, "state", comparison.mode.traces)
    if comparison.mode.traces:
        yield from _lost_in_tracing(comparison)


def _lost_in_tracing(comparison: Comparison) -> Iterator[Omission]:
    state, other = _last_state(comparison.eager), comparison.other.answer
    if any(not node.tensor and not path.endswith(".training") for path, node in state.items()):
        yield Omission("state", "export does not replay changes to them", "non-tensor attributes")
    held = other.calls[-1].state if other.calls else state
    unseen = [
        path
        for path, node in state.items()
        if path not in held and _digest(node) not in ("", _digest(other.source_before.get(path)))
    ]
    if unseen:
        yield Omission("state", "the exported program does not hold it under this name", listing(unseen))


def _last_state(observation: Observation) -> dict[str, Node]:
    calls = observation.answer.calls
    return calls[-1].state if calls else {}


def _digest(node: Node | None) -> str:
    return node.tensor.elements.digest if node and node.tensor and node.tensor.elements else ""


def _has_state(eager: Observation) -> bool:
    return any(not path.endswith(".training") for path in _last_state(eager))


def _follows_from(found: Difference, cause: Difference) -> bool:
    if cause.check == "observe":
        # An outer store that observe() reads as well.
        return root_of(found.place) != "model"
    return found.aspect == "autograd" and (cause.check, cause.place) == ("frozen", found.place)


def _probe(subject: Subject) -> Probe:
    return value_probe(replace(subject, speller=replace(subject.speller, parts_of_call=())))


CHECKS = (Check("state", find, _probe, position=50, has_subject=_has_state, follows_from=_follows_from),)
