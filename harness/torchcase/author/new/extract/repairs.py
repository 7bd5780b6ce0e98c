"""Makes code that was pasted into a bug report valid Python.

It takes away prompts, shell commands, output and stray indentation, but never a part of the program.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchcase.author.new.code.listing import Note, dedented, indent_of, lines_of, tree_of

PROMPT = re.compile(r"\s*(?:>>>|\.\.\.:?|In \[\d+\]:)(?: |$)")
STARTS_CODE = re.compile(
    r"\s*(?:import \w|from [\w.]+ import |def \w+\(|class \w+[(:]|@\w|\w[\w, .]{0,200} = \S|with \w.*:$)"
)
LOOKS_LIKE_A_PROGRAM = re.compile(
    r"\bcompile\(|\bexport\(|^[ \t+]*(?:def \w+\(|class \w+[(:]|@torch)", re.MULTILINE
)
_SHELL = re.compile(r"\s*(?:[!$]\s?\w|%%?[a-z]\w+|(?:[A-Z_]+=\S* )*(?:pip3?|python3?|pytest) [\w-])")
_TIMED = re.compile(r"( *)%time(?:it)?(?: -[a-z] ?\d+| -[oq])* (\S.*)")
_ASKS_FOR_AN_EDIT = re.compile(
    r"#.*\b(?:uncomment|(?:set|change|switch)\b.{0,40}\bto (?:repro|see|trigger))", re.I
)
_STARTS_LOG = re.compile(r"\s*(?:Traceback \(most recent|File \"|Collecting environment|\[rank\d+\]:)")
_STATEMENT = re.compile(
    r"(?!tensor\()[\w.]+[(\[]|(?:if|for|while|try|else|elif|except|assert|return)\b|[)\]}]"
)
_INVISIBLE = str.maketrans({"\xa0": " ", "\u200b": None, "\ufeff": None})
_PRINTED_CALLS = ("tensor", "torch.Size", "array", "device")
_MAX_REPAIRS = 40
# Each repair parses the block again.
_MAX_PARSED_CHARACTERS = 4 * 2**20


@dataclass(frozen=True)
class RepairedCode:
    """A block after its repairs, or the syntax error that none could mend."""

    # One for each line given: None where it was taken out. Empty if it is not Python.
    lines: Sequence[str | None] = ()
    notes: tuple[Note, ...] = ()
    problem: Note | None = None


def repair(first: int, given: Sequence[str]) -> RepairedCode:
    """Repair a block until it parses. `first` is the number of its first line in the report."""
    lines, notes = list(given), []
    if error := syntax_error(lines):
        lines = _without_prompts([line.translate(_INVISIBLE) for line in lines])
        if is_log(lines):
            return RepairedCode()
        error = syntax_error(lines)
    for _ in range(min(_MAX_REPAIRS, _MAX_PARSED_CHARACTERS // (sum(map(len, lines)) + 1))):
        if not error:
            break
        index = min(error.lineno or 1, len(lines)) - 1
        if "`" in lines[index] and STARTS_CODE.match(lines[index]):
            lines[index] = lines[index].replace("`", "")
            notes.append(Note(first + index, "removed a stray backtick"))
        elif (repaired := _one_repair(lines, index, error)) != lines:
            lines = repaired
        else:
            break
        error = syntax_error(lines)
    if error:
        text = f"this is not valid Python ({error.msg}). Correct the line"
        line = first + min(error.lineno or 1, len(lines)) - 1
        return RepairedCode(
            problem=Note(line, text) if LOOKS_LIKE_A_PROGRAM.search("\n".join(lines)) else None
        )
    _blank_parsed_output(lines)
    kept = [
        None if was.strip() and not line.strip() else line for was, line in zip(given, lines, strict=True)
    ]
    lost = {index for index, line in enumerate(kept) if line is None and given[index].strip(" .>")}
    notes += [
        Note(first + index, "left out: output or shell commands amid the code")
        for index in sorted(lost)
        if index - 1 not in lost
    ]
    notes += [
        Note(first + index, "this comment asks for an edit to show the bug. Make it, or the case may pass")
        for index, line in enumerate(kept)
        if line and _ASKS_FOR_AN_EDIT.search(line[:500])
    ]
    return RepairedCode(kept, tuple(notes))


def is_log(lines: Sequence[str]) -> bool:
    first = next((line for line in lines if _STARTS_LOG.match(line) or _is_code(line)), "")
    return bool(_STARTS_LOG.match(first))


def is_output(statement: ast.stmt) -> bool:
    """Says if a statement is pasted output that happens to parse: `tensor([1.])`, `RuntimeError: boom`."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    if not isinstance(statement, ast.Expr):
        return False
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all(ast.unparse(call.func) in _PRINTED_CALLS for call in calls)


def syntax_error(lines: Sequence[str]) -> SyntaxError | None:
    try:
        tree_of("\n".join(lines).rstrip())
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("nested too deeply")
    return None


def _is_code(line: str) -> bool:
    return bool(STARTS_CODE.match(line) or line.startswith(">>> "))


def _without_prompts(lines: list[str]) -> list[str]:
    first = next(filter(_is_code, lines), "")
    if not re.match(r"\s*>>> ", first) and not any(re.match(r"\s*In \[\d+\]: ", line) for line in lines):
        return lines
    return [line[prompt.end() :] if (prompt := PROMPT.match(line)) else "" for line in lines]


def _one_repair(lines: list[str], index: int, error: SyntaxError) -> list[str]:
    """Take one step towards valid Python, or return the same lines if none is safe."""
    if (moved := dedented(lines)) != lines:
        return moved
    if timed := _TIMED.fullmatch(lines[index]):
        return [*lines[:index], timed[1] + timed[2], *lines[index + 1 :]]
    if _SHELL.match(lines[index]):
        return _blanked(lines, index, index + 1)
    first = next((number for number, line in enumerate(lines) if STARTS_CODE.match(line)), len(lines))
    if index < first:
        return _blanked(lines, 0, first)
    log = next((number for number, line in enumerate(lines) if _STARTS_LOG.match(line)), len(lines))
    if log <= index:
        return _blanked(lines, log, len(lines))
    if error.msg == "unexpected indent":
        # A method under its imports, or a selection that began at the first character of its first line.
        margin = (n for n in range(index, len(lines)) if lines[n][:1] not in " \t#" and _is_code(lines[n]))
        end = next(margin, len(lines))
        return [*lines[:index], *dedented(lines[index:end]), *lines[end:]]
    is_code = indent_of(lines[index]) or STARTS_CODE.match(lines[index]) or _STATEMENT.match(lines[index])
    if is_code:
        return lines
    resumes = (n for n in range(index + 1, log) if not indent_of(lines[n]) and _resumes_code(lines[n]))
    return _blanked(lines, index, next(resumes, len(lines)))


def _resumes_code(line: str) -> bool:
    is_statement = STARTS_CODE.match(line) or _STATEMENT.match(line) or LOOKS_LIKE_A_PROGRAM.search(line)
    goes_on = line.endswith((":", "(", ",", "[")) or line.startswith("@")
    return bool(is_statement) and (goes_on or not syntax_error([line]))


def _blanked(lines: list[str], start: int, end: int) -> list[str]:
    return [*lines[:start], *[""] * (end - start), *lines[end:]]


def _blank_parsed_output(lines: list[str]) -> None:
    for statement in tree_of("\n".join(lines).rstrip()).body:
        is_pasted = re.match(r"\(?tensor\(|[\w.]*(?:Error|Exception)\b", lines[statement.lineno - 1])
        if is_pasted and not statement.col_offset and is_output(statement):
            for number in lines_of(statement):
                lines[number - 1] = ""
