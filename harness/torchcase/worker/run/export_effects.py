"""Records what an export does to the program that it traces: changed state, and fake tensors left behind.

Export modes and a script's own exports both record through `recording_effects`.
"""

from __future__ import annotations

import contextlib
import contextvars
import gc
import sys
import types
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from .. import torch_compat
from ..protocol.tracing import Tracing
from ..protocol.values import Node
from ..record import generators
from . import state
from .context import RunContext
from .program import Program
from .reachable import find_reachable

_MAX_OBJECTS = 500_000
# What a name leads to through these has a name of its own.
_NOT_ENTERED = (types.ModuleType, type, types.FunctionType, types.FrameType, torch.fx.GraphModule)
_TOOLS = ("torch", "_pytest", "logging", "onnx_ir", __name__.partition(".")[0])


@contextlib.contextmanager
def recording_effects(context: RunContext, program: Program, others: Sequence[Any] = ()) -> Iterator[Tracing]:
    """Yields a record of what the export in the block does to the program, which is complete once it ends.

    What the `others` reach counts as the program's state too. Tracing runs the program once more than eager
    does, so its random draws are taken back.
    """

    def snapshot(source: Program) -> dict[str, Node]:
        return context.recorder.snapshot(state.program_state(source, state.outer_values(source, others)))

    effects, earlier = Tracing(source_before=snapshot(program)), _fake_tensors(program)
    with generators.preserved(context.job.device):
        yield effects
    leaks = (name for key, name in _fake_tensors(program).items() if key not in earlier)
    effects.leaks = tuple(dict.fromkeys(leaks))
    # Tracing may have bound an outer name to another value.
    effects.source_after = snapshot(replace(program, outer=None))


def _fake_tensors(program: Program) -> dict[int, str]:
    """Finds the fake tensors in globals, classes and caches. Maps each one's id to the name that holds it."""
    reachable = find_reachable(program.model, (), program.namespace)
    roots = {**reachable.values, **reachable.installed, **reachable.cached, "model": program.model}
    # The code may reach a global by a name that it computes.
    for prefix, scope in reachable.scopes.items():
        for name, value in list(scope.items()):
            if not name.startswith("__"):
                roots.setdefault(prefix + name, value)
                members = vars(value).items() if _is_class_of(value, scope) else ()
                roots.update((f"{prefix}{name}.{key}", one) for key, one in members if key[:2] != "__")
    found: dict[int, str] = {}
    seen = {id(scope) for scope in (*reachable.scopes.values(), sys.modules)}
    for name, root in roots.items():
        pending = [root]
        while pending and len(seen) < _MAX_OBJECTS:
            item = pending.pop()
            if id(item) not in seen:
                seen.add(id(item))
                if issubclass(type(item), torch.Tensor) and torch_compat.is_fake(item):
                    found[id(item)] = name
                elif type(item) is contextvars.ContextVar:
                    pending.append(item.get(None))
                elif _is_entered(type(item)):
                    pending += gc.get_referents(item)
    return found


def _is_class_of(value: Any, scope: dict[str, Any]) -> bool:
    return issubclass(type(value), type) and vars(value).get("__module__") == scope.get("__name__")


def _is_entered(kind: type) -> bool:
    """Says if to search its objects. The compiler's own, such as an exported program, rightly hold fakes."""
    if issubclass(kind, _NOT_ENTERED):
        return False
    home = str(kind.__module__)
    is_tools = home.partition(".")[0] in _TOOLS
    return not is_tools or home.startswith(("torch.nn.modules.", "torch.distributions"))
