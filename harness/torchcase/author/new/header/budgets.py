"""Turns a complaint about a hang, a graph break or recompiles into a limit in the case's header.

Comparing outputs with eager shows none of these. Each limit is guessed from the reporter's words, so each
comes with a note.
"""

import ast
import re

from torchcase.author.new.code.listing import CodeListing, Note
from torchcase.author.new.extract.blocks import ReportParts
from torchcase.author.new.extract.prose import Description

_HANG_TIMEOUT = 60
# A sound program recompiles once to make a size dynamic, and once for a specialised size such as 1.
_HEALTHY_RECOMPILES = 2
_LONG_LOOP = 8

_HANG = re.compile(
    r"(?<!not )(?<!n't )\b(?:hang(?:s|ing)?\b|never (?:finish|return|terminat|end|complet)|infinite loop"
    r"|forever|deadlock|(?:gets?|is) stuck|freezes\b|takes (?:\w+ ){0,3}(?:minutes|hours))",
    re.I,
)
_BREAK = r"\bgraph.?break(?:s|ing)?\b"
_BREAK_IN_A_TITLE = re.compile(rf"{_BREAK}|breaks? (?:the )?graph", re.I)
_BREAK_IN_PROSE = re.compile(
    r"\b(?:caus|produc|creat|trigger|introduc|induc|incur|get|got|see|hit|result\w* in|lead\w* to"
    rf"|there (?:is|are)|unexpected|unnecessar|spurious)\w* (?:[\w`]+ ){{0,3}}{_BREAK}"
    rf"|breaks (?:the )?graph|\bgraph.breaks\b|{_BREAK} (?:on|at|due to|for|because|when|occurs|happens)\b"
    rf"|(?:should not|shouldn't|no need to) {_BREAK}",
    re.I,
)
_BREAK_IS_THE_SETTING = re.compile(
    r"\b(?:after|across|before|around|between|following|despite|under|with|without|no|missing|instead of"
    r"|should|must|fails to|(?:does|did)(?: not|n't)|(?:if|when) there(?: is|'s))"
    rf" (?:(?:an?|the|any|cause|trigger) )*{_BREAK}",
    re.I,
)
_RECOMPILE = re.compile(
    r"\bre-?compil|\bre-?trac(?:e|ing)|(?:compile|trace)[sd] (?:\S+ )?(?:again|anew|twice|a second time)"
    r"|cache.size.limit|guard fail",
    re.I,
)
_RECOMPILE_IS_WANTED = re.compile(
    r"\b(?:(?:does|did|do|is|was)(?: not|n't)|fails? to|never|no|without|should|must|missing|after|during)"
    r" (?:(?:be|a|an|any|the|trigger|cause|get) )*re-?compil",
    re.I,
)
_KEEPS_RECOMPILING = re.compile(
    r"\b(?:each|every|limit|keeps?|constantly|repeated\w*|excessive\w*)\b|_limit", re.I
)
_BREAKS_ON_PURPOSE = re.compile(r"\bgraph_break\(\)")
_HANDLES_RECOMPILES = re.compile(r"_on_recompile\b")
_DISPATCH_MODE = re.compile(r"\bTorchDispatchMode\b")
_LOGS_BREAKS = re.compile(
    r"graph_breaks\b|graph_break_count|Graph break(?::| in user| from)|# [Gg]raph.break"
)
_LOGS_RECOMPILES = re.compile(
    r"\brecompiles(?:=True|[\"'])|TORCH_LOGS=\+?recompiles"
    r"|Recompiling function|hit config\.\w+_limit"
)
_NAMES_A_FAILURE = re.compile(r"wrong|incorrect|mismatch|differ|crash|segfault|error|stale|silent", re.I)
_WRONG = r"(?:wrong|incorrect|different|inconsistent|mismatch\w*|stale|nan)"
_VALUES = r"(?:results?|values?|outputs?|answers?|numbers|grad(?:ient)?s?)"
_WRONG_VALUES = re.compile(
    rf"(?<!no )(?<!not )\b(?:wrong|incorrect|inconsistent|mismatch\w*|stale) (?:\w+ )?{_VALUES}\b"
    rf"|\b{_VALUES} (?:(?:is|are|becomes?|comes? out|silently) )+{_WRONG}\b|\b{_VALUES} (?:differs?|mismatch)"
    r"|\bdifferent (?:results?|outputs?|answers?)\b|silent\w* (?:incorrect|wrong)|miscompil",
    re.I,
)


def choose_budgets(
    description: Description, listing: CodeListing, parts: ReportParts, is_eager: bool
) -> tuple[dict[str, int], list[Note]]:
    sites = listing.names.sites
    line = listing.origin(sites[0]) if sites else listing.origins[0]
    budgets, notes = {}, []
    if any(map(_HANG.search, description.sentences)):
        budgets["timeout"] = _HANG_TIMEOUT
        notes.append(Note(line, "the report is about a hang, so the case has a short timeout"))
    only_exports = sites and all("export" in listing.names.path(site) for site in sites)
    if is_eager or only_exports:
        return budgets, notes
    complaint = _complaint(description, listing, parts)
    if complaint == "max_graph_breaks":
        budgets[complaint] = 0
        notes.append(Note(line, "the report is about a graph break, so the case allows none"))
    elif complaint:
        is_endless = any(map(_KEEPS_RECOMPILING.search, filter(_RECOMPILE.search, description.sentences)))
        budgets[complaint] = _HEALTHY_RECOMPILES if is_endless and _loops_long(listing) else 0
        notes.append(Note(line, "the report is about recompiles: check that max_recompiles is right"))
    if complaint == "max_recompiles" or _DISPATCH_MODE.search(listing.text):
        # Dynamo recompiles frames that have no graph too, and newer releases leave a dispatch mode to eager.
        budgets["min_graphs"] = 0
        notes.append(Note(line, "a sound torch may capture no graph here, so the case accepts that"))
    return budgets, notes


def _complaint(description: Description, listing: CodeListing, parts: ReportParts) -> str | None:
    """Name the limit that the report calls for. Its first complaint decides: later ones guess at causes."""
    may_be_breaks = not _BREAKS_ON_PURPOSE.search(listing.text)
    may_be_recompiles = not _HANDLES_RECOMPILES.search(listing.text)
    for index, sentence in enumerate(description.sentences):
        is_title = index == 0
        if _WRONG_VALUES.search(sentence) or (is_title and _RECOMPILE_IS_WANTED.search(sentence)):
            return None
        if may_be_recompiles and _RECOMPILE.search(_RECOMPILE_IS_WANTED.sub("", sentence)):
            return "max_recompiles"
        about_breaks = _BREAK_IN_A_TITLE if is_title else _BREAK_IN_PROSE
        if may_be_breaks and about_breaks.search(_BREAK_IS_THE_SETTING.sub("", sentence)):
            return "max_graph_breaks"
    # Where the words name no symptom, what the reporter logs shows it.
    shown = "\n".join((listing.text, *parts.other))
    if "Traceback (most" in shown or _NAMES_A_FAILURE.search(description.title):
        return None
    if may_be_recompiles and _LOGS_RECOMPILES.search(shown):
        return "max_recompiles"
    return "max_graph_breaks" if may_be_breaks and _LOGS_BREAKS.search(shown) else None


def _loops_long(listing: CodeListing) -> bool:
    """Says whether the script surely calls often enough to use up an allowance."""
    numbers = {
        listing.source(statement.targets[0]): statement.value
        for statement in listing.tree.body
        if isinstance(statement, ast.Assign)
    }
    for loop in listing.names.every(ast.For):
        match loop.iter:
            case ast.Call(ast.Name("range"), [_, *_] as given) if listing.names.reaches_site(loop):
                bounds = [getattr(numbers.get(listing.source(b), b), "value", None) for b in given[:3]]
                whole = [bound for bound in bounds if isinstance(bound, int)]
                is_valid_range = whole == bounds and whole[2:] != [0]
                if is_valid_range and range(*whole)[_LONG_LOOP - 1 :]:
                    return True
    return False
