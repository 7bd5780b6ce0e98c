"""Reads a tensor's elements a piece at a time, so that comparing takes little memory at any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy

Array = Any
# Elements. The intermediate results for so many stay in the processor's cache.
_PIECE = 2**15
_BETWEEN_RELEASES = 2**21


@dataclass(frozen=True)
class Flat:
    """A tensor's elements in one row, with its shape."""

    # Of one dimension, and mostly a view of a mapped file.
    elements: Array
    shape: tuple[int, ...]
    # Gives back the pages that reading has brought in.
    release: Callable[[], None] = lambda: None

    @classmethod
    def of(cls, values: Any) -> Self:
        array = numpy.asarray(values)
        return cls(array.reshape(-1), array.shape)


def pieces(*flats: Flat) -> Iterator[tuple[Any, ...]]:
    """Yields each stretch as a slice, and then its elements in each of the flats."""
    size = flats[0].elements.size
    for start in range(0, size, _PIECE):
        span = slice(start, start + _PIECE)
        yield span, *(flat.elements[span] for flat in flats)
        is_last_of_many = span.stop >= size > 8 * _PIECE
        for flat in flats if is_last_of_many or not span.stop % _BETWEEN_RELEASES else ():
            flat.release()


def narrowing(mask: Array) -> Array:
    """Returns an index that leaves out the unmarked elements, unless they are too few to be worth it."""
    return slice(None) if 2 * numpy.count_nonzero(mask) > mask.size else numpy.flatnonzero(mask)


def mask_of(test: Callable[..., Array], *flats: Flat) -> Array:
    mask = numpy.empty(flats[0].elements.size, bool)
    for span, *arrays in pieces(*flats):
        mask[span] = test(*arrays)
    return mask
