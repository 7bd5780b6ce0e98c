"""Extracts the code that a unified diff in a bug report adds, such as a new test."""

import re
from collections.abc import Iterator, Sequence

from torchcase.author.new.code.listing import dedented, indent_of
from torchcase.author.new.extract.repairs import STARTS_CODE, syntax_error

_HUNK = re.compile(r"@@ .*@@|diff --git |\+\+\+ [\w/]")
_IMPORT = re.compile(r"import \w|from [\w.]+ import ")
_DEFINITION = re.compile(r"\s*(?:def |class |@)")
_CONTINUES = re.compile(r"\s*(?:$|#|[)\]}]|(?:else|elif|except|finally)\b)")
# A change to torch itself, or to what is not Python, is a fix and no reproducer.
_NO_PROGRAM = re.compile(r"\+\+\+ (?:(?:\S*/)?torch/(?!test/)|\S+\.(?!py\b)\w+(?:\s|$))")
_MAX_EXTENSIONS = 20


def is_diff(lines: Sequence[str]) -> bool:
    has_header = any(map(_HUNK.match, lines))
    filled = [line for line in lines if line.strip()]
    is_marked = all(line[0] in "+- " for line in filled)
    adds_code = any(line[0] == "+" and STARTS_CODE.match(line[1:]) for line in filled)
    return (has_header or (is_marked and adds_code)) and syntax_error(lines) is not None


def code_of_diff(lines: Sequence[str]) -> list[str]:
    """Return one line for each of the diff's: the code as the diff leaves it, or an empty line."""
    code = [""] * len(lines)
    for hunk in _hunks(lines):
        texts = [lines[index][1:] for index in hunk]
        added = [lines[index].startswith("+") for index in hunk]
        for span in _wanted_statements(texts, added):
            for position, text in zip(span, dedented(texts[span.start : span.stop]), strict=True):
                code[hunk[position]] = text
    return code


def _hunks(lines: Sequence[str]) -> Iterator[list[int]]:
    """Yield, for each hunk, the indexes of the lines that it leaves in its file."""
    hunk: list[int] = []
    is_wanted = True
    for index, line in enumerate(lines):
        if _HUNK.match(line) or line[:1] not in "+- \\":
            yield hunk
            hunk = []
            is_wanted = not _NO_PROGRAM.match(line) if line.startswith("+++ ") else is_wanted
        elif is_wanted and not line.startswith(("-", "\\")):
            hunk.append(index)
    yield hunk


def _wanted_statements(texts: Sequence[str], added: Sequence[bool]) -> list[range]:
    """Pick a hunk's whole statements. Its context is cut off at both ends, so little of that is kept."""
    wanted, loose = [], []
    start = 0
    while start < len(texts):
        is_test_class = texts[start].lstrip().startswith("class ") and "Test" in texts[start]
        is_old_test_class = is_test_class and not added[start]
        if is_old_test_class or not texts[start].strip():
            start += 1
            continue
        end, is_whole = _end_of_statement(texts, start)
        span = range(start, end)
        is_new = any(added[index] and texts[index].strip() for index in span)
        if is_whole and not indent_of(texts[start]):
            is_of_the_suite = texts[start].startswith(("def test", "if __name__", "instantiate_"))
            if is_new or not is_of_the_suite:
                wanted.append(span)
        elif is_whole and _DEFINITION.match(texts[start]):
            if is_new:
                wanted.append(span)
        elif is_whole:
            loose.append(span)
        start = span.stop
    # Lines from the middle of a function stand for themselves only where the hunk has nothing better.
    defines = any(not _IMPORT.match(texts[span.start]) for span in wanted)
    is_changed = any(added[index] for span in loose for index in span)
    return wanted if defines or not is_changed else wanted + loose


def _end_of_statement(texts: Sequence[str], start: int) -> tuple[int, bool]:
    """Return the index after the statement's last line, and whether it is valid Python up to there."""
    end = start + 1
    for _ in range(_MAX_EXTENSIONS):
        while end < len(texts) and (
            indent_of(texts[end]) > indent_of(texts[start]) or _CONTINUES.match(texts[end])
        ):
            end += 1
        if not syntax_error(dedented(texts[start:end])):
            return end, True
        # A decorator, or a string that reaches the margin.
        text = "\n".join(texts[start:end])
        may_go_on = text.lstrip().startswith("@") or '"""' in text or "'''" in text
        if end == len(texts) or not may_go_on:
            break
        end += 1
    return end, False
