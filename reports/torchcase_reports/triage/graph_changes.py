"""Finds the graph breaks and recompiles that a cell has gained and lost since the baseline.

Line numbers play no part. A break is the baseline's if its statement is, wherever that has moved and whatever
its variables are now called, or if it was rewritten within its function. The tests for that are tried from
the strictest to the loosest, and each of the baseline's events stands for only one.
"""

import keyword
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from torchcase_reports.formats.compiling import EventKind, GraphEvent, GraphLog
from torchcase_reports.formats.results import Cell

# Anyone can upload results, so matching must not take long. No real cell comes near these.
_MAX_EVENTS = 500
_MAX_TEXT = 200
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[A-Za-z_][\w.]*|\d[\w.]*|\S""")
# What a statement does with its value, which changes when a helper is extracted.
_DESTINATION = re.compile(r"^(return |[\w., ]+(:[^=]+)? = )")
# After one of these, the rest of the program was never compiled.
_ENDS_EARLY = ("raises", "crash", "timeout", "memory")
_Test = Callable[[GraphEvent, GraphEvent], bool]


class GraphChanges(Struct, frozen=True):
    """How one cell's graph breaks and recompiles differ from the baseline's."""

    new: tuple[GraphEvent, ...] = ()
    # New too, but the case's budget decides about them.
    within_budget: tuple[GraphEvent, ...] = ()
    # New too, but the test's calls were edited, which is enough to explain them.
    after_edit: tuple[GraphEvent, ...] = ()
    gone: tuple[GraphEvent, ...] = ()


def graph_changes(before: Cell, now: Cell, elsewhere: Collection[GraphEvent] = ()) -> GraphChanges | None:
    """Compares two runs of a cell. Returns None if the earlier one cannot tell what is new.

    `elsewhere` holds the events of the baseline's other cells.
    """
    old, log = before.graph_log, now.graph_log
    if old is None or log is None or not _early_endings(before) <= _early_endings(now):
        return None
    breaks, gone_breaks = _unmatched(_of_kind(log, "break"), _of_kind(old, "break"), _BREAK_TESTS)
    recompiles, gone_recompiles = _unmatched(
        _of_kind(log, "recompile"), _of_kind(old, "recompile"), _RECOMPILE_TESTS
    )
    growth = log.count("recompile") - old.count("recompile")
    if breaks:
        # A break splits a function in two, and each part recompiles for the same reasons.
        recompiles = _of_other_guards(recompiles, old)
    if gone_breaks:
        gone_recompiles = _of_other_guards(gone_recompiles, log)
    if growth <= 0 and (before.torch != now.torch or gone_breaks):
        # Another guard may now be the first to fail, or be worded in another way.
        recompiles, gone_recompiles = [], gone_recompiles if growth else []

    after_edit = []
    if edited := (Counter(log.calls) - Counter(old.calls)).total():
        # A test that goes on to call something else is, for that part, like a new test.
        further = set(log.programs) - set(old.programs) if set(old.programs) <= set(log.programs) else set()
        after_edit = [
            one
            for one in breaks
            if (one.met_in and further.issuperset(one.met_in))
            or any(
                _is_at_the_same_place(one, other) and not _entered_a_loop(one, other) for other in elsewhere
            )
        ]
        if growth <= edited * (1 + log.count("break")):
            after_edit += recompiles
    added = [one for one in (*breaks, *recompiles) if one not in after_edit]
    ran_as_far = _early_endings(before) == _early_endings(now) and log.calls == old.calls and now.graphs
    return GraphChanges(
        new=tuple(one for one in added if not log.budget_for(one.kind)),
        within_budget=tuple(one for one in added if log.budget_for(one.kind)),
        after_edit=tuple(after_edit),
        gone=(*gone_breaks, *gone_recompiles) if ran_as_far else (),
    )


def is_same_event(one: GraphEvent, other: GraphEvent) -> bool:
    tests = _BREAK_TESTS if one.kind == "break" else _RECOMPILE_TESTS
    return one.kind == other.kind and any(test(one, other) for test in tests)


def _early_endings(cell: Cell) -> set[tuple[str, int]]:
    return {(found.check, found.call) for found in cell.findings if found.check in _ENDS_EARLY}


def _of_kind(log: GraphLog, kind: EventKind) -> list[GraphEvent]:
    return [event for event in log.events if event.kind == kind][:_MAX_EVENTS]


def _of_other_guards(events: Iterable[GraphEvent], log: GraphLog) -> list[GraphEvent]:
    guards = {_guard_kind(event.reason) for event in _of_kind(log, "recompile")}
    return [event for event in events if _guard_kind(event.reason) not in guards]


def _unmatched(
    ours: Sequence[GraphEvent], theirs: Sequence[GraphEvent], tests: Iterable[_Test]
) -> tuple[list[GraphEvent], list[GraphEvent]]:
    """Returns what is left of each side once they are paired off, by their counts."""
    our_counts, their_counts = [one.count for one in ours], [one.count for one in theirs]
    for test in tests:
        for here, one in enumerate(ours):
            for there, other in enumerate(theirs):
                if our_counts[here] <= 0:
                    break
                if their_counts[there] > 0 and not _entered_a_loop(one, other) and test(one, other):
                    paired = min(our_counts[here], their_counts[there])
                    our_counts[here] -= paired
                    their_counts[there] -= paired
    return _with_counts(ours, our_counts), _with_counts(theirs, their_counts)


def _with_counts(events: Sequence[GraphEvent], counts: Sequence[int]) -> list[GraphEvent]:
    return [replace(event, count=count) for event, count in zip(events, counts, strict=True) if count > 0]


def _entered_a_loop(one: GraphEvent, earlier: GraphEvent) -> bool:
    return one.in_loop and not earlier.in_loop


def _is_at_the_same_place(one: GraphEvent, other: GraphEvent) -> bool:
    """The reason does not count, since its words vary with the release and with the depth of the call."""
    if not one.file:
        return not other.file and one.reason == other.reason
    return (one.file, one.function, one.statement) == (other.file, other.function, other.statement)


def _has_moved(one: GraphEvent, other: GraphEvent) -> bool:
    return bool(one.statement) and one.statement == other.statement


def _is_renamed(one: GraphEvent, other: GraphEvent) -> bool:
    return _shape(one.statement) == _shape(other.statement) and _category(one.reason) == _category(
        other.reason
    )


def _is_edited(one: GraphEvent, other: GraphEvent) -> bool:
    is_one_function = (one.file, one.function) == (other.file, other.function)
    return is_one_function and _category(one.reason) == _category(other.reason)


def _has_the_same_guard(one: GraphEvent, other: GraphEvent) -> bool:
    return re.sub(r"\d+", "", one.reason[:_MAX_TEXT]) == re.sub(r"\d+", "", other.reason[:_MAX_TEXT])


def _has_a_like_guard(one: GraphEvent, other: GraphEvent) -> bool:
    return _guard_kind(one.reason) == _guard_kind(other.reason)


_BREAK_TESTS = (_is_at_the_same_place, _has_moved, _is_renamed, _is_edited)
_RECOMPILE_TESTS = (_has_the_same_guard, _has_a_like_guard)


@lru_cache(maxsize=4096)
def _shape(code: str) -> tuple[str, ...]:
    """Returns the tokens without the names that a refactoring may change. A call such as `.item()` stays."""
    tokens = _TOKEN.findall(_DESTINATION.sub("", code[:_MAX_TEXT]))
    shape: list[str] = []
    for token, following in zip(tokens, (*tokens[1:], ""), strict=False):
        is_name = (token[0].isalpha() or token[0] == "_") and not keyword.iskeyword(token)
        is_method = following == "(" and (shape[-1:] == ["."] or "." in token.removeprefix("self."))
        shape.append(token if not is_name else token.rpartition(".")[2] if is_method else "_")
    return tuple(shape)


@lru_cache(maxsize=4096)
def _category(reason: str) -> str:
    """Returns the first words of a break's reason, before any that name the program's own things."""
    start = re.match(r"[\w ()-]*", reason[:_MAX_TEXT].lstrip("'"))
    return " ".join(start[0].split()[:2]) if start else ""


@lru_cache(maxsize=4096)
def _guard_kind(guard: str) -> str:
    """Returns what a guard checks, without the names and numbers of the program."""
    guard = guard[:_MAX_TEXT]
    if mismatch := re.search(r"\w+ mismatch|GLOBAL_STATE.*", guard):
        return mismatch[0]
    # Which of the two it is depends on when the garbage collector ran.
    if "check_obj_id" in guard or "invalidated" in guard:
        return "identity"
    operators = re.findall(r"___\w+|[=!<>]=|[<>]| is | in |\b(?:len|size|stride)\(", guard)
    return " ".join(operators)
