"""Groups a report's captures into experiments, each of which can become one case."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchcase.author.new.blocks import Script
from torchcase.author.new.claims import Claims, suspicion
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.steps import MARK, Capture, TracedStep, name_of

# Export's default became non-strict here.
_NONSTRICT_FROM = (2, 8)


@dataclass(frozen=True)
class Experiment:
    # Of one object with the same options. They share Dynamo's cache, so their calls form one sequence.
    captures: tuple[Capture, ...]
    calls: tuple[TracedStep, ...]
    modes: tuple[str, ...]
    # How the report spells the program.
    label: str
    suspicion: int

    @property
    def first(self) -> Capture:
        return self.captures[0]

    @property
    def line(self) -> int:
        return self.first.subject.line


def find_experiments(script: Script, claims: Claims, flow: DataFlow) -> list[Experiment]:
    """The likeliest to be the bug comes first."""
    groups: dict[object, list[Capture]] = {}
    for capture in flow.trace.captures:
        groups.setdefault(_identity(flow, capture), []).append(capture)
    merged: dict[object, Experiment] = {}
    for captures in groups.values():
        experiment = _experiment(script, claims, flow, captures)
        key = _likeness(flow, experiment)
        if twin := merged.get(key):
            modes = tuple(dict.fromkeys((*twin.modes, *experiment.modes)))
            experiment = replace(twin, modes=modes, suspicion=max(twin.suspicion, experiment.suspicion))
        merged[key] = experiment
    found = list(merged.values())
    called = [experiment for experiment in found if experiment.calls]
    return sorted(called or found, key=lambda experiment: _rank(experiment, called, claims))


def _identity(flow: DataFlow, capture: Capture) -> object:
    if not capture.compiles or capture.subject.value is None or capture.preparations:
        return capture
    origin, at = flow.definition(capture.subject.value, capture.subject)
    place = ast.unparse(origin) if flow.path(origin) else at
    return place, capture.backend, repr(capture.options), capture.subject.session


def _experiment(script: Script, claims: Claims, flow: DataFlow, captures: list[Capture]) -> Experiment:
    first = captures[0]
    calls = sorted((call for capture in captures for call in capture.calls), key=lambda call: call.index)
    if not first.compiles:
        # The example is the first call already, and each stage of an export is usually given it again.
        calls = list({_spelling(flow, call): call for call in reversed(calls)}.values())[::-1]
        calls.sort(key=lambda call: call.index)
    label = " ".join(ast.unparse(first.subject.value or first.subject.node).split())[:60]
    label = "".join(
        part.lstrip("0123456789") if index else part for index, part in enumerate(label.split(MARK))
    )
    marked = [step for capture in captures for step in (capture.subject, *capture.calls)]
    modes = tuple(_modes(first, claims))
    return Experiment(tuple(captures), tuple(calls), modes, label, suspicion(script, marked, label))


def _spelling(flow: DataFlow, call: TracedStep) -> object:
    values = [
        getattr(item, "value", item) if isinstance(item, ast.Starred) else item for item in _inputs(call)
    ]
    sources = {source for name in call.reads for source in flow.sources(name, call)}
    return tuple(map(ast.unparse, values)), frozenset(sources)


def _inputs(call: TracedStep) -> list[ast.expr | ast.keyword]:
    return [*call.value.args, *call.value.keywords] if isinstance(call.value, ast.Call) else []


def _modes(capture: Capture, claims: Claims) -> Iterator[str]:
    if capture.kind != "export":
        yield f"compile.{capture.backend}" if capture.compiles else "export.dynamo"
        return
    strict = capture.strict
    if strict is None and claims.release:
        strict = claims.release < _NONSTRICT_FROM
    choices = {"export.strict": True, "export.nonstrict": False}
    bases = [base for base, is_strict in choices.items() if strict in (None, is_strict)]
    yield from (base + ending for base in bases for ending in dict.fromkeys(capture.endings or [""]))


def _likeness(flow: DataFlow, experiment: Experiment) -> object:
    """Equal for experiments that differ only in their modes."""
    first = experiment.first
    if first.obstacles or first.escapes:
        return first
    parts = [(first.subject.value, first.subject), *((step.value, step) for step in first.preparations)]
    parts += [(item, call) for call in experiment.calls for item in _inputs(call)]  # type: ignore[misc]
    if first.subject.value and experiment.calls:
        # One lambda or function is another program when the names that it looks up mean something else.
        _, defined = flow.definition(first.subject.value, first.subject)
        parts += [(name_of(name), experiment.calls[0]) for name in sorted(defined.reads_later)]
    contexts = [
        ast.unparse(h.node) for call in experiment.calls for h in call.within if isinstance(h.node, ast.With)
    ]
    prints = tuple(flow.fingerprint(node, at, exact=True) for node, at in parts)
    return prints, tuple(contexts), repr(first.options), first.subject.session


def _rank(experiment: Experiment, every: list[Experiment], claims: Claims) -> tuple[int, ...]:
    """A script that ends in a traceback fails last, and variations on one program lead up to the bug."""
    rivals = [other for other in every if other.first.subject.session == experiment.first.subject.session]
    crashes = claims.has_traceback and not any(call.guards for other in rivals for call in other.calls)
    position = min((call.index for call in experiment.calls), default=0)
    same_program = [min(c.index for c in other.calls) for other in rivals if other.label == experiment.label]
    lead = 0 if crashes else min(same_program, default=0)
    is_reference = (
        len(experiment.modes) == 1 and experiment.first.backend == "eager" and len(same_program) > 1
    )
    return -experiment.suspicion, experiment.first.subject.session, lead, is_reference, -position
