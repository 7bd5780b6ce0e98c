"""A sketch: a few numbers that stand for eager's results, so that two commits or releases can be compared.

A tensor is reduced to four marks: two sums of its elements under fixed pseudo-random weights and its mean,
all as parts of its size, and the logarithm of that size. Rounding moves each mark by about its own relative
size. A scale, an offset, a sign, a permutation or one wild element moves one of them much further.

Marks add up, so many tensors can share one `Summary`. `torchcase/judge/sketching` makes the sketches, and
`triage/changed_results.py` compares them.
"""

from torchcase_reports.formats.stored import Record

# Marks differ only if they are this many times their `noise` apart.
MARGIN = 5
# A gradient may cancel to nothing, so its size counts as at least this part of the call's largest one's.
GRADIENT_FLOOR = 1e-3


class Summary(Record, frozen=True, array_like=True):
    """Stands for one value, or for a pool of them. It is stored as an array, to save room."""

    # A digest of what rounding cannot change: a pool's forms, integers, and where NaNs and infinities lie.
    exact: str = ""
    marks: tuple[float, ...] = ()
    # How far rounding may move a mark.
    noise: float = 0.0
    # A path such as `output[1]` or `model.fc.weight`. Empty for a pool.
    place: str = ""
    # Such as `float32[4, 8]`, `None` or `12 values`.
    form: str = ""
    # How many of its values are left out, since they vary between runs or are nothing but rounding.
    left_out: int = 0
    # These are for the reader. The first two are of the finite elements.
    rms: float | None = None
    mean: float | None = None
    nan: int = 0
    inf: int = 0


class CallSketch(Record, frozen=True):
    """Stands for one call, or for several in a row of one function or module."""

    # In a script or a test: what was called. Its calls are counted apart from any other's.
    name: str = ""
    first: int = 1
    count: int = 1
    outputs: tuple[Summary, ...] = ()
    # None if no backward pass was made.
    gradients: tuple[Summary, ...] | None = None
    # A digest of the outputs' paths, which seed the weights of the default loss.
    loss: str = ""
    inputs: Summary = Summary()
    weights: Summary = Summary()
