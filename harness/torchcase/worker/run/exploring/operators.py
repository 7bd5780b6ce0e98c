"""Says what the nodes of a captured graph are in the user's terms."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from typing import Any

import torch

from ... import torch_compat
from ...protocol.exploring import Operator
from ...record import failure

_FRAME = re.compile(r'File "(.+)", line (\d+), in')
# Dynamo's spellings of a step to a submodule: `.a`, `['a']`, `[0]` and `getattr(..., 'a')`.
_STEP = re.compile(r"\w+")
_NOT_STEPS = ("getattr", "_modules", "_orig_mod")
_RETURN_VIEWS = (
    *("getitem", "view", "reshape", "select", "narrow", "transpose", "t", "permute", "squeeze", "unsqueeze"),
    *("flatten", "diagonal", "detach", "contiguous", "unbind", "split", "chunk"),
)
_IN_PLACE = (
    "setitem",
    "iadd",
    "isub",
    "imul",
    "itruediv",
    "ifloordiv",
    "imod",
    "ipow",
    "iand",
    "ior",
    "ixor",
)


def is_operator(node: Any) -> bool:
    has_values = any(torch_compat.example_of(one) is not None for one in (node, *node.all_input_nodes))
    return node.op.startswith("call_") and has_values


def name_of(node: Any) -> str:
    if node.op == "call_module":
        return type(node.graph.owning_module.get_submodule(node.target)).__name__
    return str(getattr(node.target, "__name__", node.target))


def written_by(node: Any) -> list[Any]:
    """Returns the node that it changes in place, and those that this is a view of."""
    chain: list[Any] = []
    while node.all_input_nodes and (_is_in_place(node) or (chain and name_of(node) in _RETURN_VIEWS)):
        chain.append(node := node.all_input_nodes[0])
    return chain


def _is_in_place(node: Any) -> bool:
    name = name_of(node)
    return name in _IN_PLACE or (name.endswith("_") and not name.endswith("__"))


def described(node: Any, owner: str) -> Operator:
    """Describes a node in the user's terms. `owner` is the path of the module whose method was captured."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    own = [frame for frame in frames if failure.is_users(frame[0])]
    *callers, where = [failure.location(*frame) for frame in own] or [""]
    line = linecache.getline(*own[-1]).strip() if own else ""
    has_body = any(
        one.op == "get_attr" and torch_compat.example_of(one) is None for one in node.all_input_nodes
    )
    return Operator(name_of(node), where, line, tuple(callers), _module_path(node, owner), has_body)


def _module_path(node: Any, owner: str) -> str:
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    if not stack:
        return owner
    scope, root, *steps = [step for step in _STEP.findall(f"{stack[-1][0]} _") if step not in _NOT_STEPS]
    # A decorator's wrapper has `self` among its `*args`.
    if (scope, root, *steps[:1]) == ("L", "args", "0"):
        root, steps = "self", steps[1:]
    # `fn` is Dynamo's name for one of torch's own modules that was compiled itself.
    is_self = scope == "L" and root in ("self", "fn")
    return ".".join(filter(None, (owner if is_self else root, *steps[:-1])))


def running_module() -> str:
    """Returns the path of the innermost running module, which is all that Dynamo knows after a break."""
    selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    modules = [torch_compat.unwrapped(one) for one in selves if isinstance(one, torch.nn.Module)]
    paths = (name for root in reversed(modules) for name, one in root.named_modules() if one is modules[0])
    return torch_compat.without_compile_prefix(next(paths, ""))
