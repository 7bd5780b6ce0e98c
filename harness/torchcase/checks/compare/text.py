"""Makes a short diff of two texts, for a finding's detail."""

import difflib
from collections.abc import Sequence
from itertools import takewhile

from torchcase.checks.base.words import first_lines, shorten

_MAX_DIFF_LINES = 30


def text_diff(eager: str, other: str, side: str) -> str:
    first, second = eager.splitlines(), other.splitlines()
    # difflib is quadratic, so it sees only the lines around the first difference.
    same = shared_start(first, second)
    window = slice(max(0, same - 2), same + 200)
    lines = difflib.unified_diff(first[window], second[window], "eager", side, lineterm="", n=2)
    return first_lines([shorten(line, 200) for line in lines if not line.startswith("@@")], _MAX_DIFF_LINES)


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """Counts the items that the two have in common before they first differ."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
