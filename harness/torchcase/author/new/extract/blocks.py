"""Splits a bug report into blocks of Python, prose and output, keeping the report's own line numbers.

A Markdown parser is too strict for this: people glue code to fences and put fences straight under HTML.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchcase.author.new.code.listing import CodeListing, Note
from torchcase.author.new.extract.diffs import code_of_diff, is_diff
from torchcase.author.new.extract.repairs import (
    LOOKS_LIKE_A_PROGRAM,
    PROMPT,
    STARTS_CODE,
    is_log,
    is_output,
    repair,
    syntax_error,
)

_QUOTE = re.compile(r"(?: {0,3}>(?!>> ) ?)*")
_OPENER = re.compile(r"(?P<before>[^`]*?)(?P<fence>`{3,}|(?<![~^\w])~{3,}(?![~^]))(?P<rest>[^`]*)")
_OTHER_LANGUAGES = ("c", "cpp", "c++", "cuda", "json", "yaml", "toml", "mlir", "llvm")
_LONGEST_FENCE_LINE = 2000


@dataclass(frozen=True)
class CodeBlock:
    """One stretch of valid Python in a bug report."""

    listing: CodeListing
    is_diff: bool

    @property
    def line(self) -> int:
        return self.listing.origins[0]


@dataclass(frozen=True)
class ReportParts:
    """A bug report, split into its code and the rest."""

    blocks: tuple[CodeBlock, ...]
    # One for each line of the report, empty where that is code: prose, output and logs.
    other: tuple[str, ...]
    # The same, without what stands in fences.
    prose: tuple[str, ...]
    # A note for each block that looks like a program but is not valid Python.
    problems: tuple[Note, ...]
    notes: tuple[Note, ...]


def split_report(text: str) -> ReportParts:
    original = text.split("\n")
    other = [_QUOTE.sub("", line, 1) for line in original]
    prose = list(other)
    blocks, problems = [], []
    notes: list[Note] = []
    for start, lines in _fenced(original, skipped_languages=()):
        prose[start + 1 : start + len(lines)] = [""] * (len(lines) - 1)
    for start, lines in _candidates(original):
        from_diff = is_diff(lines)
        repaired = repair(start + 1, code_of_diff(lines) if from_diff else lines)
        listing = _trimmed(start + 1, repaired.lines)
        if repaired.problem:
            problems.append(repaired.problem)
        elif listing and _has_code(listing):
            blocks.append(CodeBlock(listing, from_diff))
            notes += repaired.notes
            for number, line in zip(listing.origins, listing.lines, strict=True):
                if line.strip() or from_diff:
                    other[number - 1] = prose[number - 1] = ""
        elif any(map(str.strip, lines)):
            what = "a diff that adds no program" if from_diff else "output or logs"
            notes.append(Note(start + 1, f"left out: {what}"))
    return ReportParts(tuple(blocks), tuple(other), tuple(prose), tuple(problems), tuple(notes))


def _trimmed(first: int, lines: Sequence[str | None]) -> CodeListing | None:
    kept = [(number, line) for number, line in enumerate(lines, first) if line is not None]
    filled = [index for index, (_, line) in enumerate(kept) if line.strip()]
    if not filled:
        return None
    origins, texts = zip(*kept[filled[0] : filled[-1] + 1], strict=True)
    return CodeListing(texts, origins)


def _has_code(listing: CodeListing) -> bool:
    return not all(is_output(one) or isinstance(one, ast.Pass) for one in listing.tree.body)


def _candidates(lines: list[str]) -> list[tuple[int, list[str]]]:
    """Find the stretches that may be code, each with the index of its first line."""
    if syntax_error(lines) is None:
        return [(0, lines)]
    fenced = list(_fenced(lines, _OTHER_LANGUAGES))
    if any(LOOKS_LIKE_A_PROGRAM.search("\n".join(block)) and not is_log(block) for _, block in fenced):
        return fenced
    if not fenced and is_diff(lines):
        return [(0, lines)]
    return [*_unfenced([_QUOTE.sub("", line, 1) for line in lines])] or fenced


def _fenced(lines: Sequence[str], skipped_languages: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    index = 0
    while index < len(lines):
        start, index = index, index + 1
        opener = _OPENER.fullmatch(lines[start]) if _may_hold_fence(lines[start]) else None
        if not opener:
            continue
        # Backticks may be glued to other text, but tildes count only on a line of their own.
        is_tildes = "~" in opener["fence"]
        if is_tildes and opener["before"].strip(" >"):
            continue
        depth = re.match(r"[ >]*", lines[start])[0].count(">")  # type: ignore[index]
        rest = opener["rest"].strip()
        block = [re.sub(r"^python3? ", "", rest) if STARTS_CODE.match(rest.removeprefix("python ")) else ""]
        closer = re.compile(rf"(.*?)(?<![`~]){opener['fence']}+(?:\s*(?:</\w+>\s*)*| [A-Z][\w,-]* .*)")
        while index < len(lines):
            line, index = re.sub(rf"^(?: *> ?){{0,{depth}}}", "", lines[index]), index + 1
            closed = _may_hold_fence(line) and closer.fullmatch(line)
            if closed and not (is_tildes and closed[1].strip()):
                block.append(closed[1])
                break
            block.append(line)
        if rest.lower() not in skipped_languages:
            yield start, block


def _may_hold_fence(line: str) -> bool:
    return len(line) < _LONGEST_FENCE_LINE and ("```" in line or "~~~" in line)


def _unfenced(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Find code that is indented or pasted as prose: each run from a line of code to the next sentence."""
    start = None
    for index, line in enumerate((*lines, "The end of it.")):
        if start is None and (STARTS_CODE.match(line) or PROMPT.match(line)):
            start = index
        elif start is not None and _is_prose(line):
            yield start, list(lines[start:index])
            start = None


def _is_prose(line: str) -> bool:
    looks_like_it = re.match(r"[A-Z][a-z]*(?: [\w`']|:)|#{2,} |[`~]{3}|</?[a-z]+>", line)
    return bool(looks_like_it and (syntax_error([line]) or line.startswith("###")))
