"""Finds the user's statement that a graph break or a failed guard is blamed on."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from traceback import FrameSummary
from types import CodeType
from typing import Literal

from ..protocol.tracing import GraphEvent
from .failure import encodable, format_frames, is_users, location, short_path, written_name

# A guard's name, such as `L['self'].step`, and the frames that were being traced when it was made.
GuardOrigin = tuple[str, Sequence[FrameSummary]]
# Dynamo ends some guards with a comment such as `# if n > 3:  # lib/net.py:16 in forward`.
_CITED_LINE = re.compile(r"# ([^#]+?\.py):(\d+) in (\S+)")
_LOCAL = re.compile(r"\bL\['(\w+)'\]")


@dataclass(frozen=True)
class Encounter:
    """One time that Dynamo met a graph break.

    It meets one inside a callee again in each frame on the way down, and on each restart and recompile.
    """

    reason: str
    frames: Sequence[FrameSummary]
    # In a script: the name of the program that was being called.
    program: str
    in_loop: bool = False

    @property
    def path(self) -> tuple[tuple[str, int | None], ...]:
        return tuple((frame.filename, frame.lineno) for frame in self.frames if is_users(frame.filename))


def graph_breaks(encounters: Sequence[Encounter]) -> dict[str, GraphEvent]:
    """Returns one event for each source line, by its words for a message."""
    by_line: dict[object, list[Encounter]] = {}
    for one in encounters:
        by_line.setdefault(one.path[-1:] or one.reason, []).append(one)
    breaks = {}
    for group in by_line.values():
        paths, last = {one.path for one in group}, group[-1]
        # The rest are the same paths, as the frames further down see them.
        whole = paths - {path[start:] for path in paths for start in range(1, len(path))}
        place = format_frames(list(last.frames), limit=1)
        breaks[f"{last.reason} at {place}" if place else last.reason] = replace(
            _event("break", last.reason, max(group, key=lambda one: len(one.path)).frames),
            count=len(whole),
            in_loop=any(one.in_loop for one in group),
            met_in=tuple(dict.fromkeys(one.program for one in group)),
        )
    return breaks


def recompile(
    code: CodeType, failure: str, guards: Sequence[GuardOrigin], callers: Sequence[FrameSummary]
) -> GraphEvent:
    """Blames the line that first read what the guard is about, or else the function that was recompiled."""
    first_line = _LOCAL.sub(r"\1", failure.strip().partition("\n")[0])
    # It starts with the number of the variant whose guard it is.
    guard = re.sub(r"^\S*\d+/\d+: ", "", first_line).partition("  #")[0].strip() or "a guard failed"
    function = FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
    origins = [(_LOCAL.sub(r"\1", name), stack) for name, stack in guards]
    files = [code.co_filename, *(stack[-1].filename for _, stack in origins)]
    traced = _first_read(guard, origins) or [function]
    return _event("recompile", guard, [*callers, *traced, *_cited(first_line, files)])


def _cited(failure: str, files: Sequence[str]) -> list[FrameSummary]:
    """Returns the frame that Dynamo's comment names. It cuts the start of the path off."""
    for tail, line, name in _CITED_LINE.findall(failure):
        for file in files:
            if file.endswith(tail) and is_users(file):
                return [FrameSummary(file, int(line), name)]
    return []


def _first_read(guard: str, origins: Sequence[GuardOrigin]) -> Sequence[FrameSummary]:
    mentioned = [
        (name, stack)
        for name, stack in origins
        if name and name in guard and re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", guard)
    ]
    # `self.step` says more than `self`.
    return max(mentioned, key=lambda origin: len(origin[0]))[1] if mentioned else ()


def _event(kind: Literal["break", "recompile"], reason: str, frames: Sequence[FrameSummary]) -> GraphEvent:
    users = [frame for frame in frames if is_users(frame.filename)]
    if not users:
        return GraphEvent(kind, encodable(reason))
    frame, own = users[-1], [one for one in users if "site-packages" not in one.filename]
    line = frame.lineno or 0
    function, statement = _source_at(frame.filename, line)
    return GraphEvent(
        kind,
        encodable(reason),
        encodable(short_path(frame.filename)),
        line,
        function or written_name(frame),
        encodable(statement),
        caller=encodable(location(own[-1].filename, own[-1].lineno)) if own and own[-1] is not frame else "",
    )


@functools.cache
def _source_at(file: str, line: int) -> tuple[str, str]:
    """Returns the function, as in `Net.forward`, and the statement.

    That is on one line and without comments, so that reformatting leaves it the same.
    """
    around = [one for one in _statements(file) if one.lineno <= line <= (one.end_lineno or 0)]
    if not around:
        return "", linecache.getline(file, line).strip()
    around.sort(key=lambda statement: (statement.lineno, statement.col_offset))
    function = ".".join(one.name for one in around if isinstance(one, (ast.FunctionDef, ast.ClassDef)))
    # Of a compound statement, only the heading.
    return function, next(text for text in ast.unparse(around[-1]).splitlines() if text and text[0] != "@")


@functools.cache
def _statements(file: str) -> list[ast.stmt]:
    try:
        module = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # The code was generated, or its file has changed since.
        return []
    return [node for node in ast.walk(module) if isinstance(node, ast.stmt)]
