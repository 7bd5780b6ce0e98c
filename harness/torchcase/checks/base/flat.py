"""Reads a tensor's elements a piece at a time, so that comparing takes little memory at any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy

Array = Any
_PIECE = 2**18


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
        for flat in flats if size > _PIECE else ():
            flat.release()


def mask_of(test: Callable[..., Array], *flats: Flat) -> Array:
    mask = numpy.empty(flats[0].elements.size, bool)
    for span, *arrays in pieces(*flats):
        mask[span] = test(*arrays)
    return mask
