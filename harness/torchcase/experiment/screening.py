"""Applies the ordinary checks to a program with few further runs, and so finds what is worth a full cell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy
from msgspec import structs

from torchcase.checks import bounds
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.flat import Array, mask_of
from torchcase.checks.compare.numbers import with_numbers
from torchcase.checks.compare.numerics import gap, size_of
from torchcase.execute.observation import Observation
from torchcase.judge.checker import Checker
from torchcase.judge.evidence.numeric_mismatch import NumericMismatch
from torchcase.judge.outcome import CheckedRun, apply_checks, filtered
from torchcase.judge.runs import Runs
from torchcase.modes import eager_mode
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.variant import Variant

_PERTURBED_RUNS = 3
# Eager must be this many times nearer to the float64 run than the mode is.
_NEARER = 8
_GROSS = 0.01
# From these on, a number rounds to infinity.
_LARGEST = {"float16": 65520.0, "bfloat16": 3.3961e38, "float32": 3.4028235677973366e38}


def screened(checker: Checker, mode: Mode, keeps_infinities: bool) -> CheckedRun:
    """Runs the mode once. Some of its differences may be noise that only the full evidence would explain.

    With `keeps_infinities`, a NaN differs from an infinity that eager gives in float64 too.
    """
    runs, eager = checker.runs, checker.reference
    aligning = dict(mode.draws.aligning) if mode.draws and eager.drew_random_numbers else {}
    (other,) = runs.of(mode, Variant(config=aligning))
    header = structs.replace(runs.case.header, ignore=checker.ignores(mode))
    comparison = Comparison(header, mode, eager, other)
    outcome = apply_checks("against eager" if other.completed else "death", comparison)
    outcome.extend(filtered(bounds.find(comparison), comparison))
    found = [one for one in outcome.differences if one.aspect != "generator"]
    outcome.differences = (
        _beyond_rounding(found, runs, keeps_infinities) if comparison.allows_rounding else found
    )
    return CheckedRun(other, outcome)


def _beyond_rounding(
    differences: Sequence[Difference], runs: Runs, keeps_infinities: bool
) -> list[Difference]:
    def still_open(mismatches: Sequence[NumericMismatch]) -> list[NumericMismatch]:
        return [one for one in mismatches if not one.is_excused]

    mismatches = still_open([NumericMismatch(one, True) for one in differences if one.numbers])
    if mismatches:
        (exact,) = runs.of(eager_mode(), Variant(float64=True))
        kept = (_where_eager_is_right(one.difference, exact, keeps_infinities) for one in mismatches)
        mismatches = still_open([NumericMismatch(one, True) for one in kept if one])
    for seed in range(1, _PERTURBED_RUNS + 1):
        if any(one.may_be_rounding for one in mismatches):
            (perturbed,) = runs.of(eager_mode(), Variant(perturbation=seed))
            for one in mismatches:
                one.allow_for_perturbed_run(perturbed)
            mismatches = still_open(mismatches)
    return [*(one for one in differences if not one.numbers), *(one.remainder() for one in mismatches)]


def _where_eager_is_right(
    found: Difference, exact_run: Observation, keeps_infinities: bool
) -> Difference | None:
    """Keeps the elements at which the float64 run sides with eager.

    On extreme inputs eager often overflows or cancels by itself, and is then no reference.
    """
    numbers = found.numbers
    assert numbers is not None
    exact = numbers.read(exact_run) if exact_run.completed else None
    if exact is None or exact.shape != numbers.eager.shape or found.elements is None:
        return found

    def sides_with_eager(eager: Array, other: Array, precise: Array) -> Array:
        if found.aspect == "zero sign":
            return (precise == 0) & (numpy.signbit(precise) == numpy.signbit(eager))
        # Whether an overflow ends as NaN or as an infinity hangs on the order of a sum.
        is_telling = numpy.isfinite(eager) | numpy.isfinite(other) | numpy.isinf(eager) & numpy.isinf(other)
        is_telling |= keeps_infinities & numpy.isinf(eager) & (eager == precise)
        if numbers.dtype not in _LARGEST:
            return is_telling & (gap(eager, precise) <= gap(other, precise) / _NEARER)
        precise = numpy.where(abs(precise) >= _LARGEST[numbers.dtype], precise * numpy.inf, precise)
        own_error, error = gap(eager, precise), gap(other, precise)
        is_near = own_error <= size_of(precise) / _NEARER + numpy.finfo("float32").tiny
        # Where it gives eager's very number, it may have widened nothing, as with integer inputs.
        is_clear = numpy.where(own_error == 0, error > size_of(precise) * _GROSS, error > own_error * _NEARER)
        return is_telling & is_near & is_clear

    with numpy.errstate(all="ignore"):
        wrong = numbers.wrong & mask_of(sides_with_eager, numbers.eager, numbers.other, exact)
    return with_numbers(found, replace(numbers, wrong=wrong)) if wrong.any() else None
