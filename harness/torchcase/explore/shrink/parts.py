"""Makes declared cases that each run one function, module or graph of a program, on its real arguments."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.recorded import Recorded, variables_of
from torchcase.explore.shrink.trees import assignment, edited, names_read, statements
from torchcase.explore.shrink.unused import needed, of_backends
from torchcase.syntax.scopes import bound_names
from torchcase.worker.protocol.exploring import ArgumentSources, Invocation
from torchcase.worker.protocol.jobs import BODY_NAMES

# Each costs a run. One that is left out is still inside a larger part.
_MAX_OF_ONE_KIND = 3
CONSTRUCTOR_ARGUMENTS = re.compile(r"(?<!_named)\(.*")


def parts(
    whole: Draft, invoked: Sequence[Invocation], own_module: str = "", with_layouts: bool = True
) -> Iterator[Draft]:
    """Yields a case for each part, the smallest first.

    The arguments' exact layouts, and then the weights, are written out only for a fault that needs them.
    """
    counts: Counter[tuple[str, str]] = Counter()
    chosen = []
    for one in sorted(invoked, key=lambda one: one.size):
        kind = one.definition or CONSTRUCTOR_ARGUMENTS.sub("", one.callee), one.method
        counts[kind] += 1
        chosen += [one] if counts[kind] <= _MAX_OF_ONE_KIND else []
    for one in chosen:
        yield _part(whole, one, own_module, one.calls)
    for one in chosen if with_layouts else ():
        if any(call.variables for call in one.exact_calls):
            yield _part(whole, one, own_module, one.exact_calls)
    for one in chosen:
        if one.state:
            yield _part(whole, one, own_module, one.exact_calls if with_layouts else one.calls, one.state)


def _part(
    whole: Draft, invoked: Invocation, own_module: str, given: Sequence[ArgumentSources], state: str = ""
) -> Draft:
    recorded = Recorded(own_module)
    callee = recorded.expression(invoked.callee)
    own: list[ast.stmt] = [assignment("model", callee)]
    if state:
        own += statements(f"model.load_state_dict({state}, strict=False)")
    if invoked.method:
        own += statements(f"model = model.{invoked.method}")
    own += [statement for call in given for statement in variables_of(call)]
    calls = [f"({''.join(f'{source}, ' for source in call.args)})" for call in given]
    if len(set(calls)) > 1:
        own.append(assignment("calls", recorded.expression(f"[{', '.join(calls)}]")))
    else:
        own.append(assignment("args", recorded.expression(calls[0])))
    if keywords := given[0].keywords:
        pairs = ", ".join(f"{key!r}: {source}" for key, source in keywords.items())
        own.append(assignment("kwargs", recorded.expression(f"{{{pairs}}}")))
    wanted = names_read(*own) - bound_names(*own) - set(BODY_NAMES) | names_read(callee)
    before = needed(graph_statements(invoked.definition) if invoked.definition else whole.tree.body, wanted)
    if invoked.definition and of_backends(whole.tree):
        before = list({ast.unparse(one): one for one in (*needed(whole.tree.body, ()), *before)}.values())
    keys = whole.with_keys(
        script=None, params=None, grad=whole.keys.get("grad", None if invoked.grad else False)
    ).keys
    stale = [
        statements(f"del {name}")[0]
        for name in sorted(bound_names(*before) & set(BODY_NAMES) - bound_names(*own))
    ]
    return Draft.of([*recorded.imports, *before, *own, *stale], keys, whole.mode)


def graph_statements(definition: str) -> list[ast.stmt]:
    """Parses a graph's function, less fx's annotations and its statements that free memory."""
    tree = ast.Module(statements(definition), [])
    edit: dict[ast.AST, list[ast.stmt]] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(value=ast.Constant(None)):
                edit[node] = []
            case ast.arg():
                node.annotation = None
            case ast.alias(name, alias) if name == alias:
                node.asname = None
    return edited(tree, edit).body
