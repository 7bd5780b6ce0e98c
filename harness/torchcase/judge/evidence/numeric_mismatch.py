"""Decides whether wrong numbers are rounding. An element is excused only by how far that very one moves.

Further runs of eager show how far it moves. Some repeat it, and some are perturbed to round another way. An
element passes if it lies within its allowance of eager's value, or of the float64 run's:

    allowance = FACTOR * its movement in any one further run + floor * its own size

The float64 run never widens an allowance, since it may have computed something else, such as other random
numbers. Rounding never excuses a NaN or an infinity.
"""

from dataclasses import dataclass, replace

import numpy
from msgspec import structs

from torchcase.checks.base.difference import Difference
from torchcase.checks.base.flat import Array, Flat, mask_of, narrowing, pieces
from torchcase.checks.compare.numbers import with_numbers
from torchcase.checks.compare.numerics import finite, gap, largest, size_of, widened
from torchcase.execute.observation import Observation

# Eager and the mode may each be off by one movement, in opposite directions.
FACTOR = 2
# What a long sum or a fast exponential is off by, even where eager happens to be exact.
FLOORS = {"float16": 2e-3, "complex32": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-4, "complex64": 1e-4}
# One run moves an element far enough only by chance. So several are made before a gross error is taken
# for one, and a borderline element is given up only when this many in a row have excused nothing.
_MIN_RUNS = 6
_PATIENCE = 12
_GROSS = 8
_NOISE_SHARE = 0.25
# The second eager run fills fresh memory with 0x7f bytes, which as a float is huge or NaN.
_GARBAGE = 1e30


@dataclass(frozen=True)
class MaxAndSum:
    """The largest and the sum of some non-negative numbers, one for each element."""

    largest: float = 0
    total: float = 0

    def including(self, piece: Array) -> "MaxAndSum":
        with numpy.errstate(over="ignore"):
            return MaxAndSum(max(self.largest, largest(piece)), self.total + float(piece.sum()))


class NumericMismatch:
    """One numerical difference, and the elements of it that no further run has excused yet."""

    def __init__(self, difference: Difference, allows_rounding: bool) -> None:
        assert difference.numbers is not None
        self.difference = difference
        self._numbers = numbers = difference.numbers
        self._floor = FLOORS.get(numbers.dtype, 0.0) if allows_rounding else 0.0
        self._left = numbers.wrong.copy()
        self._exact: Flat | None = None
        self._movement = MaxAndSum()
        self._count = int(numpy.count_nonzero(self._left))
        self._runs = self._fruitless = 0
        # Of the repeats: the elements that any has moved, and how many of them the first did not.
        self._has_moved: Array = None
        self._moved_late = 0
        self.is_unsteady = False
        # Of eager's values, of the differences that were found, and of those that are left.
        self.values = self.found = self._remaining = MaxAndSum()
        for _, eager in pieces(numbers.eager):
            self.values = self.values.including(size_of(eager))
        self.found = self._found_beside(numbers.eager)
        # The sum of the differences, each from the nearer of eager and the float64 run.
        self._found_beside_exact = self.found.total
        self._excuse(None)

    @property
    def is_excused(self) -> bool:
        return not self._count

    def is_slight_beside(self, scale: float) -> bool:
        """Says whether every difference is finite, and within the floor of a value of this size."""
        is_finite = self.difference.aspect == "values" and self.difference.elements is not None
        return is_finite and self.found.largest <= self._floor * scale

    @property
    def may_be_rounding(self) -> bool:
        return not self.is_excused and (self._remaining.total > 0 or self.difference.aspect == "zero sign")

    @property
    def share(self) -> float:
        """Returns the difference as a part of the whole value."""
        return self.found.total / self.values.total if self.values.total else float(self.found.total > 0)

    @property
    def is_mostly_noise(self) -> bool:
        """Says whether what was excused, or could have been, is so much that a fault could hide in it."""
        return self.share >= _NOISE_SHARE or FACTOR * self._movement.total > self.values.total

    @property
    def is_all_noise(self) -> bool:
        """Says whether it varies so much from run to run that no part of it could have shown an error."""
        if not (self.is_unsteady and self.is_excused and self.is_mostly_noise):
            return False
        moved = float(numpy.mean(self._has_moved))
        # All of uninitialised memory moves at once. Of a random mask, some elements stay by chance.
        return moved == 1 if self._movement.largest >= _GARBAGE else moved > 0.5

    @property
    def needs_another_run(self) -> bool:
        if self.is_excused or self._fruitless >= _PATIENCE:
            return False
        # Over many elements chance evens out, so together they get no more than one run shows.
        allowed = FACTOR * self._movement.total + self._floor * self.values.total
        is_gross = (
            self._remaining.largest >= _GROSS * self._movement.largest or self._found_beside_exact > allowed
        )
        return self._runs < _MIN_RUNS or not is_gross

    def allow_for_float64_run(self, run: Observation) -> None:
        self._exact = self._read(run)
        self._runs = self._fruitless = 0
        if self._exact:
            self._found_beside_exact = self._found_beside(self._exact).total
            self._excuse(None)

    def allow_for_perturbed_run(self, run: Observation) -> None:
        self._allow_for(run, is_repeat=False)

    def allow_for_repeat(self, run: Observation) -> None:
        """Allows for what changed in an eager run that was merely repeated."""
        before = self._count
        self._allow_for(run, is_repeat=True)
        if further := self._read(run):
            moved = mask_of(lambda ours, theirs: gap(ours, theirs) > 0, self._numbers.eager, further)
            if self._has_moved is not None:
                self._moved_late += int(numpy.count_nonzero(moved > self._has_moved))
                moved |= self._has_moved
            self._has_moved = moved
        # Jitter in the last digits, as from atomic adds, is rounding too.
        is_wide = self._movement.largest > FLOORS.get(self._numbers.dtype, 0.0) * self.values.largest
        self.is_unsteady |= (is_wide and self._count < before) or self._movement.largest >= _GARBAGE

    def allow_for_rare_outcomes(self) -> None:
        """Excuses the few elements that no repeat happened to move, as under an unseeded mask."""
        is_like_the_rest = 0 < self._remaining.largest <= FACTOR * self._movement.largest < _GARBAGE
        if not (self.is_unsteady and is_like_the_rest):
            return
        # Where nearly all of it is noise, a few elements stay close to eager's in every repeat by chance.
        is_noise = self.is_mostly_noise and float(numpy.mean(self._has_moved)) > 0.5
        if is_noise or self._count <= self._moved_late:
            self._left &= self._never_excused
            self._count = int(numpy.count_nonzero(self._left))

    def remainder(self) -> Difference:
        """Returns the difference at the elements that are left."""
        if self.difference.elements is None:
            return self.difference
        rest = with_numbers(self.difference, replace(self._numbers, wrong=self._left))
        assert rest.elements is not None
        rest = replace(rest, elements=structs.replace(rest.elements, partial=self.is_unsteady))
        if self._exact is None or self._exact.elements.dtype.kind not in "fc":
            return rest
        assert rest.elements is not None
        eager, other, exact = (
            side.elements.reshape(side.shape)[rest.elements.worst]
            for side in (self._numbers.eager, self._numbers.other, self._exact)
        )
        # Far from both, it has computed something else.
        is_telling = min(gap(eager, exact), gap(other, exact)) <= gap(eager, other)
        return rest.with_detail(f"a float64 run gives {exact:.8g}") if is_telling else rest

    @property
    def _never_excused(self) -> Array:
        return mask_of(
            lambda ours, theirs: numpy.isinf(gap(ours, theirs)), self._numbers.eager, self._numbers.other
        )

    def _read(self, run: Observation) -> Flat | None:
        flat = self._numbers.read(run) if run.completed else None
        return flat if flat is not None and flat.shape == self._numbers.eager.shape else None

    def _allow_for(self, run: Observation, is_repeat: bool) -> None:
        before = self._count
        self._excuse(self._read(run), is_repeat)
        self._runs += 1
        self._fruitless = 0 if self._count < before else self._fruitless + 1

    def _found_beside(self, exact: Flat) -> MaxAndSum:
        """Measures the differences that were found, each from the nearer of eager and `exact`."""
        numbers, found = self._numbers, MaxAndSum()
        for span, *whole in pieces(numbers.eager, numbers.other, exact):
            some = narrowing(numbers.wrong[span])
            eager, other, wide = (side[some] for side in whole)
            apart = gap(eager, other)
            nearest = finite(apart) if exact is numbers.eager else _nearest(apart, gap(wide, other))
            found = found.including(nearest * numbers.wrong[span][some])
        return found

    def _excuse(self, further: Flat | None, is_repeat: bool = False) -> None:
        """Excuses some of the elements that are left, and measures the movement, in one pass."""
        numbers = self._numbers
        movement = remaining = MaxAndSum()
        sides = numbers.eager, numbers.other, self._exact or numbers.eager, further or numbers.eager
        for span, *whole in pieces(*sides):
            left, shift = self._left[span], numpy.zeros(())
            if further:
                shift = gap(whole[0], whole[-1])
                shift = numpy.minimum(shift, _GARBAGE) if is_repeat else finite(shift)
                movement = movement.including(shift)
            if left.any():
                some = narrowing(left)
                eager, other, exact, moved = (side[some] for side in whole)
                shift = shift[some] if further else shift
                passes, nearest = self._judge(eager, other, exact, moved, shift)
                if is_repeat:
                    passes |= shift >= _GARBAGE
                left[some] &= ~passes
                remaining = remaining.including(nearest * left[some])
        self._remaining, self._count = remaining, int(numpy.count_nonzero(self._left))
        self._movement = MaxAndSum(
            max(movement.largest, self._movement.largest), max(movement.total, self._movement.total)
        )

    def _judge(
        self, eager: Array, other: Array, exact: Array, moved: Array, shift: Array
    ) -> tuple[Array, Array]:
        """Returns which elements pass, and how far each is from the nearer of eager and the float64 run."""
        eager, other = widened(eager), widened(other)
        apart = gap(eager, other)
        from_exact = gap(exact, other) if self._exact else apart
        if self.difference.aspect == "zero sign":
            # A value that only rounded to zero has no sign to keep.
            passes = (shift > 0) | (exact != 0) | (numpy.signbit(moved) != numpy.signbit(eager))
        else:
            margin = FACTOR * shift
            passes = apart <= margin + self._floor * size_of(eager)
            if self._exact:
                passes |= (from_exact <= margin + self._floor * size_of(exact)) & numpy.isfinite(apart)
        return passes, _nearest(apart, from_exact)


def _nearest(from_eager: Array, from_exact: Array) -> Array:
    """Returns the smaller distance, or zero where eager and the mode are infinitely far apart."""
    return numpy.minimum(finite(from_eager), from_exact)
