"""Compares the numbers of one tensor or Python float."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import GROSS, Difference, Numbers, Wording
from torchcase.checks.base.flat import Array, Flat, mask_of, narrowing, pieces
from torchcase.checks.compare import numerics
from torchcase.execute.observation import Observation
from torchcase.worker.protocol.values import Node
from torchcase_reports.formats.results import Elements, Magnitude

# The numbers vary between CPUs, so only their place is steady.
OTHER_NUMBERS = Wording("", "eager {expected}, {side} {actual}{extent}")

Locate = Callable[[Observation], Node | None]


def numbers_of(node: Node | None, observation: Observation) -> Flat | None:
    if node is not None and node.kind == "number":
        return Flat.of(complex(node.text) if "j" in node.text else float(node.text))
    if node is not None and node.tensor and node.tensor.elements:
        return Flat(observation.array(node.tensor).reshape(-1), node.tensor.shape, observation.release)
    return None


def dtype_of(node: Node, numbers: Flat) -> str:
    if node.tensor:
        return node.tensor.dtype
    # A float from `.item()` has only the precision of the tensor that it came from.
    value = numbers.elements
    with numpy.errstate(all="ignore"):
        return "float32" if value.dtype.kind == "f" and value.astype("float32") == value else "float64"


def compare_numbers(
    comparison: Comparison, nodes: tuple[Node, Node], blank: Difference, locate: Locate
) -> Iterator[Difference]:
    eager, other = numbers_of(nodes[0], comparison.eager), numbers_of(nodes[1], comparison.other)
    assert eager is not None and other is not None
    dtype = dtype_of(nodes[0], eager)
    wrong = numerics.outside_tolerance(eager, other, dtype, comparison.header.tolerance)
    # A gradient that is masked to zero takes its sign from the formula, which nothing promises.
    if not wrong.any() and blank.check != "gradients":
        wrong, blank = mask_of(numerics.zero_sign_differs, eager, other), replace(blank, aspect="zero sign")
    if wrong.any():
        yield with_numbers(
            blank, Numbers(eager, other, dtype, wrong, lambda run: numbers_of(locate(run), run))
        )


def grossly_wrong(comparison: Comparison, nodes: tuple[Node, Node]) -> Magnitude | None:
    """Counts the elements that are far off, in their logical order, if both have as many."""
    eager, other = numbers_of(nodes[0], comparison.eager), numbers_of(nodes[1], comparison.other)
    if not (eager and other and eager.elements.size == other.elements.size):
        return None
    limit = GROSS * numerics.scale_of(eager)
    return Magnitude(sum(int((numerics.gap(*pair) > limit).sum()) for _, *pair in pieces(eager, other)), None)


def counts(
    nodes: tuple[Node, Node], count: Callable[[Node], Sequence[int]], locate: Locate
) -> Numbers | None:
    """Reads an integer, a length or a shape as numbers, since a threshold can make it hang on rounding."""

    def flat(node: Node | None) -> Flat | None:
        return Flat.of(numpy.array(count(node), "int64")) if node else None

    eager, other = map(flat, nodes)
    if not (eager and other and eager.elements.size and eager.shape == other.shape):
        return None
    return Numbers(eager, other, "int64", eager.elements != other.elements, lambda run: flat(locate(run)))


def with_numbers(difference: Difference, numbers: Numbers) -> Difference:
    expected, actual, elements, error = worst_of(numbers.eager, numbers.other, numbers.wrong)
    aspect = "values" if math.isfinite(error) else "nonfinite"
    return replace(
        difference,
        aspect="zero sign" if difference.aspect == "zero sign" else aspect,
        wording=OTHER_NUMBERS,
        expected=expected,
        actual=actual,
        elements=elements,
        magnitude=_magnitude(numbers, elements.differing, error),
        numbers=numbers,
    )


def _magnitude(numbers: Numbers, differing: int, worst: float) -> Magnitude:
    """Measures the difference. A NaN is counted apart, so that it lifts no bound on the other elements."""
    nonfinite = 0
    if not math.isfinite(worst):
        worst = 0.0
        for span, ours, theirs in pieces(numbers.eager, numbers.other):
            gaps = numerics.gap(ours[numbers.wrong[span]], theirs[numbers.wrong[span]])
            nonfinite += int(numpy.isinf(gaps).sum())
            worst = max(worst, numerics.largest(numerics.finite(gaps)))
    relative = worst / numerics.scale_of(numbers.eager)
    return Magnitude(differing, relative if math.isfinite(relative) else None, nonfinite)


def worst_of(first: Flat, second: Flat, wrong: Array) -> tuple[str, str, Elements, float]:
    """Returns the pair of elements that differs most, how many differ, and how far apart that pair is."""
    position, error = 0, -1.0
    for span, ours, theirs in pieces(first, second):
        some = narrowing(wrong[span])
        gaps = numpy.where(wrong[span][some], numerics.gap(ours[some], theirs[some]), -1)
        if gaps.max(initial=-1) > error:
            position, error = (
                span.start + int(numpy.arange(ours.size)[some][gaps.argmax()]),
                float(gaps.max()),
            )
    index = tuple(map(int, numpy.unravel_index(position, first.shape)))
    elements = Elements(int(numpy.count_nonzero(wrong)), wrong.size, index)
    return *numerics.show_pair(first.elements[position], second.elements[position]), elements, error
