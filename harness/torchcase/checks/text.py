"""The `stdout` check, and diffs of text."""

import difflib
import itertools
import math
import re
from collections.abc import Iterator

from torchcase.checks.comparison import Comparison, Difference, Outcome, shorten
from torchcase.execute.observation import Printed
from torchcase.modes.names import is_export
from torchcase_reports.formats.results import NotCompared

_MAX_DIFF_LINES = 30
# Every compiled graph has its own backward node, and no two processes promise the same addresses.
_INCIDENTAL = re.compile(r"(?<=grad_fn=<)[\w:]+|(?<=at 0x)[0-9a-fA-F]+")
_FRACTION = re.compile(r"(-?(?<![\w.])\d+\.\d+(?:e[-+]?\d+)?)(?![\w.])")


def stdout(comparison: Comparison) -> Iterator[Outcome]:
    eager_calls, other_calls = comparison.eager.printed, comparison.other.printed
    if is_export(comparison.mode):
        return
    if eager_calls is None or other_calls is None:
        yield NotCompared("stdout", "it went to the terminal")
        return
    for (number, _, _), eager, other in zip(comparison.calls(), eager_calls, other_calls, strict=False):
        if eager.digest != other.digest:
            yield from _compare(number, eager, other, comparison.side)


def text_diff(eager: str, other: str, side: str) -> str:
    first, second = eager.splitlines(), other.splitlines()
    # difflib is quadratic, so it sees only the lines around the first difference.
    same = sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    )
    window = slice(max(0, same - 2), same + 200)
    lines = difflib.unified_diff(first[window], second[window], "eager", side, lineterm="", n=2)
    shown = [shorten(line, 200) for line in lines if not line.startswith("@@")]
    return "\n".join(shown[:_MAX_DIFF_LINES] + ["..."] * (len(shown) > _MAX_DIFF_LINES))


def _compare(number: int, eager: Printed, other: Printed, side: str) -> Iterator[Difference]:
    first, second = (printed.text.decode(errors="backslashreplace") for printed in (eager, other))
    for line, counterpart in itertools.zip_longest(first.split("\n"), second.split("\n")):
        if line is None or counterpart is None or not _same_line(line, counterpart):
            what = f"eager printed {_quote(line, counterpart)}, {side} printed {_quote(counterpart, line)}"
            yield Difference("stdout", "", number, what, "values", text_diff(first, second, side))
            return
    if not (eager.is_whole and other.is_whole):
        sizes = f"eager {eager.size:,} bytes, {side} {other.size:,}"
        what = f"the text differs beyond the part that is kept ({sizes})"
        yield Difference("stdout", "", number, what, "values", stable=what.index(" ("))


def _quote(line: str | None, counterpart: str | None) -> str:
    if not line:
        return "no more" if line is None or counterpart is not None else "a line break"
    same = sum(
        1
        for _ in itertools.takewhile(
            lambda pair: pair[0] == pair[1], zip(line, counterpart or "", strict=False)
        )
    )
    start = same - 40 if same > 80 else 0
    return repr(shorten("..." * bool(start) + line[start:]))


def _same_line(eager: str, other: str) -> bool:
    if eager == other:
        return True
    first, second = (_FRACTION.split(_INCIDENTAL.sub("", line)) for line in (eager, other))
    return first[::2] == second[::2] and all(map(_same_number, first[1::2], second[1::2]))


def _same_number(eager: str, other: str) -> bool:
    """Printed numbers may differ by float32 rounding, or by one in the last of five or more digits."""
    mantissa, _, exponent = eager.partition("e")
    decimals = len(mantissa.partition(".")[2])
    last_digit = 1.01 * 10.0 ** min(300, int(exponent or 0) - decimals) if decimals >= 4 else 0
    if float(eager) == float(other) == 0 and not last_digit:
        return eager == other
    return math.isclose(float(eager), float(other), rel_tol=1e-5, abs_tol=last_digit)
