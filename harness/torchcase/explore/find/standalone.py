"""Turns one recorded call of a case, a script or a test into a starting point that runs on its own."""

import ast
from dataclasses import replace

from torchcase.case.declaration import Case
from torchcase.explore.find.program import Start
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.parts import graph_statements
from torchcase.explore.shrink.passes.plain import without_build
from torchcase.explore.shrink.recorded import Recorded
from torchcase.explore.shrink.start import module_name
from torchcase.explore.shrink.trees import all_names, names_read, statements
from torchcase.explore.shrink.unused import needed
from torchcase.syntax.scopes import bound_names
from torchcase.worker.protocol.exploring import Transcript
from torchcase.worker.protocol.jobs import BODY_NAMES
from torchcase.worker.protocol.samples import Sample
from torchcase_reports.formats.results import EAGER

# The others say what the original call is to give, or how many graphs it may take.
_INHERITED_KEYS = ("compile", "config", "env", "grad", "tolerance", "timeout", "memory", "ignore", "preload")
_SHORT_PROGRAM = 8


def start_of(
    case: Case, whole: Draft, sample: Sample, transcript: Transcript, modes: tuple[str, ...]
) -> Start:
    recorded = Recorded(module_name(case, transcript))
    callee, args = recorded.expression(sample.callee), list(map(recorded.expression, sample.args))
    keywords = {key: recorded.expression(one) for key, one in sample.keywords.items()}
    wanted = names_read(callee, *args, *keywords.values())
    setup = Draft.of([*recorded.imports, *_defining(wanted, case, whole, sample)], {}, EAGER)
    resolved = replace(
        sample,
        callee=ast.unparse(callee),
        args=list(map(ast.unparse, args)),
        keywords={key: ast.unparse(one) for key, one in keywords.items()},
    )
    keys = {key: value for key, value in whole.keys.items() if key in _INHERITED_KEYS}
    name = case.name + case.combination.suffix
    return Start(
        f"{name} ({_short(resolved)})" if case.header.script else name,
        case.name.partition("[")[0].rpartition("::")[2] if case.suite else case.path.stem,
        resolved,
        modes,
        setup.code,
        frozenset(all_names(setup.tree)),
        keys if sample.grad else {**keys, "grad": False},
        case.dependencies,
        is_long=setup.code.count("\n") >= _SHORT_PROGRAM or bool(setup.packages),
    )


def _defining(wanted: set[str], case: Case, whole: Draft, sample: Sample) -> list[ast.stmt]:
    """Returns statements that define `torch` and the wanted names, and no other name of a case's body."""
    if sample.definition:
        body = [*needed(whole.tree.body, ()), *needed(graph_statements(sample.definition), wanted)]
    elif case.header.script:
        body = needed(whole.tree.body, wanted)
    else:
        body = _without_calls(next(without_build(whole), whole), case)
    bound = bound_names(*body)
    last = [f"del {name}" for name in BODY_NAMES if name in bound - wanted]
    return [*body, *statements("\n".join(last if "torch" in bound else [*last, "import torch"]))]


def _without_calls(whole: Draft, case: Case) -> list[ast.stmt]:
    """Returns a declared case's statements, less those that only say how its model is called and judged."""
    body = whole.tree.body
    if "params" in whole.keys:
        body = [
            *body,
            *statements(f"model = {{**globals(), **build(**{dict(case.combination.values)!r})}}['model']"),
        ]
    unread = set(BODY_NAMES) - {"model"} - names_read(*body)
    return [one for one in body if not (bound_names(one) and bound_names(one) <= unread)]


def _short(sample: Sample) -> str:
    return ".".join(filter(None, (sample.callee.partition("(")[0].rpartition(".")[2], sample.method)))
