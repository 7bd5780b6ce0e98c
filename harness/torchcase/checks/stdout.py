"""The `stdout` check: what each call prints, from Python or from C."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import shorten
from torchcase.checks.compare.text import shared_start, text_diff
from torchcase.execute.observation import Observation, Printed
from torchcase_reports.formats.results import Magnitude
from torchcase_reports.formats.volatile import (
    IDENTITY,
    same_but_for_decimals,
    without_decimals,
    without_identities,
)

LINE = Wording("eager printed {expected}, {side} printed {actual}", quotes=True)
BEYOND = Wording(
    "the text differs beyond the part that is kept", " (eager {expected} bytes, {side} {actual})"
)


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    eager_calls, other_calls = comparison.eager.printed, comparison.other.printed
    if eager_calls is None or other_calls is None:
        yield Omission("stdout", "it went to the terminal")
        return
    for number, _, call in comparison.calls():
        if number > min(len(eager_calls), len(other_calls)):
            return
        eager, other = eager_calls[number - 1], other_calls[number - 1]
        if eager.digest != other.digest and call.in_thread:
            yield Omission("stdout", "other threads may have printed meanwhile", f"call {number}")
        elif eager.digest != other.digest:
            yield from _compare(number, eager, other, comparison.mode.side)


def _compare(number: int, eager: Printed, other: Printed, side: str) -> Iterator[Difference]:
    first, second = (printed.text.decode(errors="backslashreplace") for printed in (eager, other))
    for line, counterpart in itertools.zip_longest(first.split("\n"), second.split("\n")):
        if line is None or counterpart is None or not _same_line(line, counterpart):
            sides = _quote(line, counterpart), _quote(counterpart, line)
            yield Difference(
                "stdout",
                "values",
                LINE,
                "",
                number,
                *sides,
                detail=text_diff(first, second, side),
                magnitude=_unshared(first, second),
            )
            return
    if not (eager.is_whole and other.is_whole):
        yield Difference("stdout", "values", BEYOND, "", number, f"{eager.size:,}", f"{other.size:,}")


def _unshared(eager: str, other: str) -> Magnitude:
    """Counts the lines that only one side printed, since the message quotes only the first."""
    ours, theirs = (
        Counter(without_decimals(without_identities(text)).split("\n")) for text in (eager, other)
    )
    return Magnitude((ours - theirs).total() + (theirs - ours).total(), None)


def _quote(line: str | None, counterpart: str | None) -> str:
    if not line:
        return "no more" if line is None or counterpart is not None else "a line break"
    same = shared_start(line, counterpart or "")
    return repr(shorten(f"...{line[same - 40 :]}" if same > 80 else line))


def _same_line(eager: str, other: str) -> bool:
    return eager == other or same_but_for_decimals(
        without_identities(eager), without_identities(other), _same_number
    )


def _same_number(eager: str, other: str) -> bool:
    """Says whether they differ only by float32 rounding, or by one in the last of five or more digits."""
    mantissa, _, exponent = eager.partition("e")
    decimals = len(mantissa.partition(".")[2])
    last_digit = 1.01 * 10.0 ** min(300, int(exponent or 0) - decimals) if decimals >= 4 else 0
    if float(eager) == float(other) == 0 and not last_digit:
        return eager == other
    return math.isclose(float(eager), float(other), rel_tol=1e-5, abs_tol=last_digit)


def _has_printed(eager: Observation) -> bool:
    return any(printed.size for printed in eager.printed or ())


def _probe(context: ProbeContext) -> Probe:
    """Captures stdout by its descriptor, which C code writes to as well."""
    return Probe(setup=CAPTURE, around=CAPTURING, seen=f're.sub(r"{IDENTITY.pattern}", "...", printed[-1])')


CAPTURING = "capturing()"
CAPTURE = (
    "printed = []",
    "",
    "@contextlib.contextmanager",
    "def capturing():",
    "    sys.stdout.flush()",
    "    with tempfile.TemporaryFile() as file:",
    "        terminal = os.dup(1)",
    "        os.dup2(file.fileno(), 1)",
    "        try:",
    "            yield",
    "        finally:",
    "            sys.stdout.flush()",
    "            if os.name == 'posix':",
    "                ctypes.CDLL(None).fflush(None)",
    "            os.dup2(terminal, 1)",
    "            file.seek(0)",
    "            printed.append(file.read().decode(errors='replace'))",
    "",
)
CHECKS = (Check("stdout", find, _probe, position=80, has_subject=_has_printed),)
