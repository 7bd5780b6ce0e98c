"""Finds the Python in a report, with the report's own line numbers.

A Markdown parser is too strict for this: people glue code to fences and put fences straight under HTML.
"""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchcase.author.new.notes import Remark
from torchcase.author.syntax import parse

_QUOTE = re.compile(r"(?: {0,3}>(?!>> ) ?)*")
_OPENER = re.compile(r"(?P<before>[^`]*?)(?P<fence>`{3,}|(?<![~^\w])~{3,}(?![~^]))(?P<rest>[^`]*)")
_PROMPT = re.compile(r"\s*(?:>>>|\.\.\.:?|In \[\d+\]:)(?: |$)")
_SHELL = re.compile(r"\s*(?:[!$]\s?\w|%%?[a-z]\w+|(?:pip3?|python3?) [\w-])")
_STARTS_CODE = re.compile(r"\s*(?:import \w|from [\w.]+ import |def \w+\(|class \w+[(:]|@\w|[\w, ]+ = \S)")
_STARTS_LOG = re.compile(r"\s*(?:Traceback \(most recent|File \"|Collecting environment|\[rank\d+\]:)")
_MATTERS = re.compile(r"\bcompile\(|\bexport\(|^\s*(?:def \w+\(|class \w+[(:]|@torch)", re.MULTILINE)
_OTHER_LANGUAGES = ("c", "cpp", "c++", "cuda", "diff", "patch", "json", "yaml", "toml", "mlir", "llvm")
_INVISIBLE = str.maketrans({"\xa0": " ", "\u200b": None, "\ufeff": None})
_MAX_REPAIRS = 20


@dataclass(frozen=True)
class Script:
    # One for each line of the report: the code as it was parsed, or empty.
    lines: tuple[str, ...]
    # The same for all that is not code: prose, output and logs.
    prose: tuple[str, ...]
    blocks: tuple[tuple[ast.stmt, ...], ...]
    notes: tuple[Remark, ...]


def find_code(text: str) -> Script:
    original = text.split("\n")
    code = [""] * len(original)
    blocks, notes = [], []
    for start, lines in _candidates(original):
        statements, lines, problems = _parse_block(start, lines)
        notes += problems
        if any(map(_does_something, statements)):
            blocks.append(tuple(statements))
            code[start : start + len(lines)] = lines
    prose = ("" if code[index] else _QUOTE.sub("", line, 1) for index, line in enumerate(original))
    return Script(tuple(code), tuple(prose), tuple(blocks), tuple(notes))


def _candidates(lines: list[str]) -> list[tuple[int, list[str]]]:
    if _syntax_error(lines) is None:
        return [(0, lines)]
    fenced = list(_fenced(lines))
    if any(_MATTERS.search("\n".join(block)) and not _is_log(block) for _, block in fenced):
        return fenced
    return [*_unfenced([_QUOTE.sub("", line, 1) for line in lines])] or fenced


def _fenced(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    index = 0
    while index < len(lines):
        start, index = index, index + 1
        opener = _OPENER.fullmatch(lines[start]) if "```" in lines[start] or "~~~" in lines[start] else None
        if not opener or ("~" in opener["fence"] and opener["before"].strip(" >")):
            continue
        depth = re.match(r"[ >]*", lines[start])[0].count(">")  # type: ignore[index]
        rest = opener["rest"].strip()
        block = [re.sub(r"^python3? ", "", rest) if _STARTS_CODE.match(rest.removeprefix("python ")) else ""]
        closer = re.compile(rf"(.*?)(?<![`~]){opener['fence']}+\s*(?:</\w+>\s*)*")
        while index < len(lines):
            line, index = re.sub(rf"^(?: *> ?){{0,{depth}}}", "", lines[index]), index + 1
            closed = opener["fence"] in line and closer.fullmatch(line)
            if closed and not ("~" in opener["fence"] and closed[1].strip()):
                block.append(closed[1])
                break
            block.append(line)
        if rest.lower() not in _OTHER_LANGUAGES:
            yield start, block


def _unfenced(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Indented code, or code pasted as prose: each run from a line of code to the next sentence."""
    start = None
    for index, line in enumerate((*lines, "The end of it.")):
        is_prose = re.match(r"[A-Z][a-z]*(?: [\w`']|:)|#{2,} |[`~]{3}|</?[a-z]+>", line)
        if start is None and (_STARTS_CODE.match(line) or _PROMPT.match(line)):
            start = index
        elif start is not None and is_prose and _syntax_error([line]):
            yield start, list(lines[start:index])
            start = None


def _is_log(lines: Sequence[str]) -> bool:
    first = next((line for line in lines if _STARTS_LOG.match(line) or _STARTS_CODE.match(line)), "")
    return not _STARTS_CODE.match(first) and any(map(_STARTS_LOG.match, lines))


def _parse_block(start: int, lines: list[str]) -> tuple[list[ast.stmt], list[str], list[Remark]]:
    notes: list[Remark] = []
    if _syntax_error(lines):
        lines = _without_prompts([line.translate(_INVISIBLE) for line in lines])
        if _is_log(lines):
            return [], [], []
    for _ in range(_MAX_REPAIRS):
        if not (error := _syntax_error(lines)):
            return ast.increment_lineno(parse("\n".join(lines)), start).body, lines, notes
        index = min((error.lineno or 1), len(lines)) - 1
        if "`" in lines[index] and _STARTS_CODE.match(lines[index].replace(".", "_")):
            lines[index] = lines[index].replace("`", "")
            notes.append(Remark(start + index + 1, "removed a stray backtick"))
        elif (repaired := _repair(lines, index)) != lines:
            lines = repaired
        else:
            break
    if error and _MATTERS.search("\n".join(lines)):
        return (
            [],
            [],
            [Remark(start + index + 1, f"this is not valid Python ({error.msg}). Correct the line")],
        )
    return [], [], []


def _without_prompts(lines: list[str]) -> list[str]:
    if not any(re.match(r"\s*(?:>>>|In \[\d+\]:) ", line) for line in lines):
        return lines
    return [line[prompt.end() :] if (prompt := _PROMPT.match(line)) else "" for line in lines]


def _repair(lines: list[str], index: int) -> list[str]:
    """One step towards valid Python that loses no part of the program."""
    if (dedented := textwrap.dedent("\n".join(lines)).split("\n")) != lines:
        return dedented
    if _SHELL.match(lines[index]):
        return [*lines[:index], "", *lines[index + 1 :]]
    first = next((number for number, line in enumerate(lines) if _STARTS_CODE.match(line)), len(lines))
    if index < first:
        return [""] * first + lines[first:]
    if index == first + 1 and lines[index].startswith(" ") and not lines[first].startswith(" "):
        # Selecting from the first character leaves one line without its indentation.
        return [*lines[:index], *textwrap.dedent("\n".join(lines[index:])).split("\n")]
    log = next((number for number, line in enumerate(lines) if _STARTS_LOG.match(line)), len(lines))
    rest = lines[index:log]
    is_output = not any(map(_STARTS_CODE.match, rest[:1])) and not _MATTERS.search("\n".join(rest))
    if log <= index or (is_output and not lines[index].startswith((" ", "\t")) and not _calls(lines[index])):
        return lines[: min(index, log)]
    return lines


def _calls(line: str) -> bool:
    return bool(re.match(r"(?!tensor\()[\w.]+\(", line))


def _syntax_error(lines: Sequence[str]) -> SyntaxError | None:
    try:
        parse("\n".join(lines))
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("nested too deeply")
    return None


def _does_something(statement: ast.stmt) -> bool:
    """Output can parse too: `tensor([1., 2.])`, `True`, `RuntimeError: boom`."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    if not isinstance(statement, ast.Expr):
        return True
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func) not in ("tensor", "torch.Size", "array") for call in calls)
