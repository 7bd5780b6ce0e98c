"""Handles a report of the form "eager raises here, and the compiled call does not".

The script must go on past the eager call, or the case would stop there on every release, fixed or not.
"""

import ast
import re

from torchcase.author.new.code.listing import CodeListing, Note, end_of, indenting, inserting, lines_of
from torchcase.author.new.extract.blocks import ReportParts
from torchcase.author.new.extract.prose import blame_in

_RAISES = re.compile(r"#.*(?:\b(?:raises?|throws?|errors?|fails)\b|\wError\b)", re.I)


def suppress_expected_errors(listing: CodeListing, parts: ReportParts) -> tuple[CodeListing, list[Note]]:
    """Wrap each eager call that is said to raise in `contextlib.suppress`."""
    names = listing.names
    calls = (
        s for s in listing.tree.body if isinstance(s, ast.Expr | ast.Assign) and isinstance(s.value, ast.Call)
    )
    raising = [statement for statement in calls if _is_said_to_raise(statement, listing, parts)]
    if not raising:
        return listing, []
    last_compiled = next((s.lineno for s in reversed(listing.tree.body) if names.reaches_site(s)), 0)
    edits, notes = [], []
    for statement in raising:
        is_earlier_eager_call = statement.lineno < last_compiled and not names.reaches_site(statement)
        if is_earlier_eager_call and listing.has_own_lines(statement):
            edits.append(inserting((statement.lineno, 0), "with contextlib.suppress(Exception):\n"))
            edits += indenting(statement)
            notes.append(listing.note(statement, "this is said to raise, so the case goes on past it"))
    return listing.edited(edits), notes


def _is_said_to_raise(statement: ast.stmt, listing: CodeListing, parts: ReportParts) -> bool:
    last = lines_of(statement)[-1]
    comment = listing.lines[last - 1].encode()[end_of(statement)[1] :][:500].decode(errors="ignore")
    following = parts.other[listing.origins[last - 1] : listing.origins[last - 1] + 1]
    in_a_session = any(line.startswith("Traceback (most") for line in following)
    in_a_comment = _RAISES.search(comment) and (blame_in(comment) > 0 or "raise" in comment)
    return in_a_session or bool(in_a_comment)
