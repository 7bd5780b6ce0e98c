"""Header keys that follow from what the reporter says. Each is a guess, so each comes with a note."""

import ast
import re
from collections.abc import Sequence

from torchcase.author.new.blocks import Script
from torchcase.author.new.claims import Claims, raises_by_comment
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.notes import Remark
from torchcase.author.new.steps import TracedStep

_HANG_TIMEOUT = 60
# One static graph, one dynamic, and one for a size that torch always treats apart, such as 1.
_HEALTHY_GRAPHS = 3
_BROAD = ("Exception", "BaseException", "RuntimeError")


def expectations(
    script: Script, claims: Claims, flow: DataFlow, steps: Sequence[TracedStep], compiles: bool
) -> tuple[dict[str, object], list[Remark]]:
    calls = [step for step in steps if step.kind == "call"]
    keys: dict[str, object] = {}
    notes = []
    eager = [s for s in flow.trace.steps if s.session == calls[0].session and flow.runs_eagerly(s)]
    if raised := _eager_exception(script, claims, flow, eager, calls):
        keys["expect"] = {"raises": raised}
        notes.append(Remark((*eager, *calls)[0].line, f"eager seems to raise {raised}, so `expect` says so"))
    elif guarded := [step for step in eager if flow.guards(step)]:
        text = 'if eager is meant to raise here, add expect = { raises = "CLASS" } to the header'
        notes.append(Remark(guarded[0].line, text))
    if claims.is_about_a_hang:
        keys["timeout"] = _HANG_TIMEOUT
    breaks_on_purpose = any(re.search(r"\b(print|graph_break|disable)\b", ast.unparse(s.node)) for s in steps)
    repeats = _HEALTHY_GRAPHS if any(call.loops for call in calls) else min(len(calls) - 1, _HEALTHY_GRAPHS)
    if compiles and claims.is_about_graph_breaks and not breaks_on_purpose:
        keys["max_graph_breaks"] = 0
        notes.append(Remark(calls[0].line, "the report is about a graph break, so the case allows none"))
    elif compiles and claims.is_about_recompiles and repeats:
        keys["max_graphs"] = repeats
        notes.append(Remark(calls[0].line, "the report is about recompiles: check that max_graphs is right"))
    return keys, notes


def _eager_exception(
    script: Script, claims: Claims, flow: DataFlow, eager: Sequence[TracedStep], calls: Sequence[TracedStep]
) -> str | None:
    for step in eager:
        if commented := raises_by_comment(script, step):
            return commented
    for step in eager[-1:]:
        # The script went on from there, or meant to use the result.
        if not flow.guards(step) and (step.index < calls[0].index or not isinstance(step.node, ast.Expr)):
            return None
    guards = [guard for step in eager for guard in flow.guards(step)[-1:]]
    if claims.eager_raises not in (None, "Exception"):
        return claims.eager_raises
    for guard in guards:
        only_eager = not any(call.guards for call in calls)
        if guard.demands or guard.exception not in _BROAD or only_eager or claims.eager_raises:
            return guard.exception
    return claims.eager_raises
