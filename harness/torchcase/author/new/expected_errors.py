"""Lets a script go on past an eager call that is said to raise, to the compiled one that should too."""

import ast
import re

from torchcase.author.new.blocks import ReportParts
from torchcase.author.new.claims import judgement
from torchcase.author.new.listing import CodeListing, TextEdit, end_of, indenting, inserting, lines_of
from torchcase.author.new.remark import Remark

_RAISES = re.compile(r"#.*(?:\b(?:raises?|throws?|errors?|fails)\b|\wError\b)", re.I)


def survive_expected_errors(listing: CodeListing, parts: ReportParts) -> tuple[CodeListing, list[Remark]]:
    """Otherwise the case would stop there on every release, fixed or not."""
    names = listing.names
    calls = (
        s for s in listing.tree.body if isinstance(s, ast.Expr | ast.Assign) and isinstance(s.value, ast.Call)
    )
    raising = [statement for statement in calls if _is_said_to_raise(statement, listing, parts)]
    last = next((s.lineno for s in reversed(listing.tree.body) if raising and names.reaches_site(s)), 0)
    edits: list[TextEdit] = []
    remarks = []
    for statement in raising:
        if statement.lineno < last and listing.stands_alone(statement) and not names.reaches_site(statement):
            edits += (
                inserting((statement.lineno, 0), "with contextlib.suppress(Exception):\n"),
                *indenting(statement),
            )
            remarks.append(
                Remark(listing.origin(statement), "this is said to raise, so the case goes on past it")
            )
    return listing.edited(edits), remarks


def _is_said_to_raise(statement: ast.stmt, listing: CodeListing, parts: ReportParts) -> bool:
    last = lines_of(statement)[-1]
    comment = listing.lines[last - 1].encode()[end_of(statement)[1] :][:500].decode(errors="ignore")
    following = parts.other[listing.origins[last - 1] : listing.origins[last - 1] + 1]
    in_a_session = any(line.startswith("Traceback (most") for line in following)
    return in_a_session or (bool(_RAISES.search(comment)) and (judgement(comment) > 0 or "raise" in comment))
