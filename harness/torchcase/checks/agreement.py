"""Compares recorded values with eager's: the output, `inputs`, `state`, `gradients`, `observe`."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torchcase.checks.comparison import Comparison, Difference, Outcome
from torchcase.checks.tree import Roots, Walk
from torchcase.execute.observation import Observation
from torchcase.modes.names import is_aoti, is_export
from torchcase_reports.formats.results import NotCompared


def output(comparison: Comparison) -> Iterator[Outcome]:
    for number, _, _ in comparison.calls():
        yield from Walk(comparison, number, _section("output", number))


def inputs(comparison: Comparison) -> Iterator[Outcome]:
    for number, _, _ in comparison.calls():
        yield from Walk(comparison, number, _section("inputs", number), "inputs", is_export(comparison.mode))


def state(comparison: Comparison) -> Iterator[Outcome]:
    if is_aoti(comparison.mode):
        return
    for number, _, _ in comparison.calls():
        yield from Walk(comparison, number, _section("state", number), "state", is_export(comparison.mode))


def gradients(comparison: Comparison) -> Iterator[Outcome]:
    if is_aoti(comparison.mode):
        return
    for number, eager, other in comparison.calls():
        if eager.graph_spent:
            yield NotCompared("gradients", f"call {number}: an earlier backward pass had freed its graph")
        elif other.graph_spent:
            what = f"eager can run backward, {comparison.side} finds its graph already freed"
            yield Difference("gradients", "", number, what)
        elif eager.gradients is not None and other.gradients is not None:
            walk = Walk(comparison, number, _section("gradients", number), "gradients")
            for path, node in eager.gradients.items():
                if path in other.gradients:
                    yield from map(_as_gradient, walk.nodes(node, other.gradients[path], (path,)))
                elif path not in other.state and path not in other.inputs and node.tensor:
                    yield NotCompared("gradients", f"{path}: the mode does not hold it under this name")


def observe(comparison: Comparison) -> Iterator[Outcome]:
    eager, other = comparison.eager.answer, comparison.other.answer
    if other.observed is not None and len(list(comparison.calls())) == len(eager.calls):
        yield from Walk(comparison, 0, lambda observation: observation.answer.observed, "observe")


def _as_gradient(outcome: Outcome) -> Outcome:
    return (
        replace(outcome, place=f"gradient of {outcome.place}") if isinstance(outcome, Difference) else outcome
    )


def _section(name: str, number: int) -> Callable[[Observation], Roots | None]:
    def pick(observation: Observation) -> Roots | None:
        calls = observation.answer.calls
        return getattr(calls[number - 1], name) if number <= len(calls) else None

    return pick
