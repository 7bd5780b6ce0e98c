"""Compares the numbers of one tensor or Python float."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy
from msgspec import structs

from torchcase.case.declaration import Tolerance
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Numbers, Wording
from torchcase.checks.compare import numerics
from torchcase.execute.observation import Observation
from torchcase.worker.protocol import Node
from torchcase_reports.formats.results import Elements

# The numbers vary between CPUs, so only their place is steady.
OTHER_NUMBERS = Wording("", "eager {expected}, {side} {actual}{extent}")


def numbers_of(node: Node | None, observation: Observation) -> numerics.Array | None:
    if node is not None and node.kind == "number":
        return numpy.array(complex(node.text) if "j" in node.text else float(node.text))
    if node is not None and node.tensor and node.tensor.elements:
        return observation.array(node.tensor)
    return None


def dtype_of(node: Node, numbers: numerics.Array) -> str:
    if node.tensor:
        return node.tensor.dtype
    # A float from `.item()` has only the precision of the tensor that it came from.
    with numpy.errstate(all="ignore"):
        return "float32" if numbers.dtype.kind == "f" and numbers.astype("float32") == numbers else "float64"


def compare_numbers(
    comparison: Comparison,
    nodes: tuple[Node, Node],
    blank: Difference,
    locate: Callable[[Observation], Node | None],
) -> Iterator[Difference]:
    eager, other = numbers_of(nodes[0], comparison.eager), numbers_of(nodes[1], comparison.other)
    assert eager is not None and other is not None
    dtype = dtype_of(nodes[0], eager)
    wrong = numerics.outside_tolerance(eager, other, dtype, comparison.header.tolerance)
    aspect = _aspect(eager, other, wrong)
    # A gradient that is masked to zero takes its sign from the formula, which nothing promises.
    if not wrong.any() and blank.check != "gradients":
        wrong, aspect = numerics.zero_sign_differs(eager, other), "zero sign"
    if wrong.any():
        numbers = Numbers(eager, other, dtype, wrong, locate)
        yield with_numbers(replace(blank, aspect=aspect), numbers)


def _aspect(eager: numerics.Array, other: numerics.Array, wrong: numerics.Array) -> str:
    return "nonfinite" if (wrong & numerics.not_finite(eager, other)).any() else "values"


def without(difference: Difference, numbers: Numbers, garbage: numerics.Array) -> Difference:
    """The difference at the other elements, where these cannot be compared."""
    eager, other = (numpy.where(garbage, 0, side) for side in (numbers.eager, numbers.other))
    rest = replace(numbers, eager=eager, other=other, wrong=numbers.wrong & ~garbage, garbage=garbage)
    aspect = "zero sign" if difference.aspect == "zero sign" else _aspect(eager, other, rest.wrong)
    return with_numbers(replace(difference, aspect=aspect), rest)


def with_numbers(difference: Difference, numbers: Numbers) -> Difference:
    expected, actual, elements = worst_of(numbers.eager, numbers.other, numbers.wrong)
    return replace(
        difference,
        wording=OTHER_NUMBERS,
        expected=expected,
        actual=actual,
        elements=structs.replace(elements, partial=numbers.garbage is not None),
        numbers=numbers,
    )


def worst_of(
    first: numerics.Array, second: numerics.Array, wrong: numerics.Array
) -> tuple[str, str, Elements]:
    """The pair of elements that differs most, and how many differ."""
    index = numerics.worst_element(first, second, wrong)
    return *numerics.show_pair(first[index], second[index]), Elements(int(wrong.sum()), wrong.size, index)


def after_float64(difference: Difference, exact: Observation) -> Difference | None:
    """What is left of a difference once rounding is allowed for."""
    numbers = difference.numbers
    assert numbers is not None
    truth = numbers_of(numbers.locate(exact), exact) if exact.completed else None
    if truth is None or truth.shape != numbers.eager.shape:
        plain = numerics.outside_tolerance(
            numbers.eager, numbers.other, numbers.dtype, Tolerance(), scaled=False
        )
        wrong = numbers.wrong if difference.aspect == "zero sign" else numbers.wrong & plain
        note = "no float64 run was possible, so this may be rounding" if difference.aspect == "values" else ""
    else:
        if numbers.garbage is not None:
            truth = numpy.where(numbers.garbage, 0, truth)
        if difference.aspect == "zero sign":
            # A value that only rounded to zero has no sign to keep.
            wrong = numbers.wrong & (truth == 0)
        else:
            rounding = numerics.within_rounding(
                numbers.eager, numbers.other, truth, numbers.dtype, exact.answer.narrowed
            )
            wrong = numbers.wrong & ~rounding
        worst = numerics.worst_element(numbers.eager, numbers.other, wrong)
        note = f"a float64 run gives {truth[worst]:.8g}"
        if numerics.both_are_far(numbers.eager[worst], numbers.other[worst], truth[worst]):
            note += ", far from eager too: the program may be ill-conditioned"
    if not wrong.any():
        return None
    return with_numbers(replace(difference, detail=note), replace(numbers, wrong=wrong))
