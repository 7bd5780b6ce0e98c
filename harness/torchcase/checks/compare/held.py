"""Compares the tensors in a script's variables, after each of its backward passes and at its end."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.compare.tree import Roots, Walk
from torchcase.execute.observation import Observation
from torchcase.worker.protocol.scripts import Checkpoint


def paired_checkpoints(comparison: Comparison) -> Iterator[tuple[int, Checkpoint, Checkpoint]]:
    """Yields the number of the last call before each checkpoint, then eager's and the mode's."""
    numbers = {call.key: number for number, call in enumerate(comparison.other.answer.calls, 1)}
    eager = _checkpoints(comparison.eager)
    for key, point in _checkpoints(comparison.other).items():
        if key in eager and point.after in numbers:
            yield numbers[point.after], eager[key], point


def compare_held(comparison: Comparison, check: str, at_the_end: bool) -> Iterator[Difference | Omission]:
    for last, eager, other in paired_checkpoints(comparison):
        if at_the_end == bool(other.line):
            continue
        walk = Walk(comparison, 0 if at_the_end else last, partial(_values, (other.key, other.after)), check)
        site = comparison.other.answer.calls[last - 1].site
        assert site is not None
        when = "at the script's end" if at_the_end else "after this backward pass"
        detail = f"{when}; the last call before it went through {site.where}"
        for path in (path for path in eager.values if path in other.values):
            for found in walk.nodes(eager.values[path], other.values[path], (path,)):
                if isinstance(found, Difference):
                    found = replace(found, site=site, line=other.line, is_held=True).with_detail(detail)
                yield found


def _values(key: tuple[str, str], run: Observation) -> Roots | None:
    point = _checkpoints(run).get(key)
    return point.values if point else None


def _checkpoints(run: Observation) -> dict[tuple[str, str], Checkpoint]:
    record = run.answer.script
    return {(point.key, point.after): point for point in record.checkpoints} if record else {}
