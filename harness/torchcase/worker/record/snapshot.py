"""Turns any Python value into a tree of plain data, without running the value's own code."""

from __future__ import annotations

import collections
import concurrent.futures
import enum
import functools
import gc
import hashlib
import inspect
import io
import queue
import sys
import types
from collections.abc import AsyncIterator, Awaitable, Container, Iterable, Iterator, Mapping, Set, ValuesView
from dataclasses import replace
from typing import Any, Literal

import torch

from .. import torch_compat
from ..protocol.values import TANGENT, Node, Tensor
from . import tensors
from .failure import class_name, encodable, is_standard_library, is_test_runner
from .modules import module_entries

MAX_DEPTH = 60
MAX_NODES = 300_000
# Where `id()` lies on 64-bit systems. Such a key differs between any two processes.
_ADDRESSES = range(2**44, 2**47, 8)
_BY_REPR = (
    *(type(None), bool, int, bytes, bytearray, range, type(Ellipsis), type(NotImplemented)),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.qscheme, torch.finfo, torch.iinfo),
)
_VALUE_MODULES = ("decimal", "fractions", "datetime", "pathlib", "uuid", "re")
# Their objects, such as locks and loggers, carry no result of a call.
_INERT_MODULES = ("_thread", "threading", "logging", "typing", "types", "contextlib", "weakref")
_OPEN_STANDARD_CLASSES = ("SimpleNamespace", "Namespace")


class Snapshot:
    """Records some values as they are now. Afterwards `tensors` holds every tensor that was met, by path.

    `plain` holds the other values that have no parts, and the form of each that has. It leaves out the inside
    of torch's own objects, which the compiler marks as it likes, but for their public numbers.
    """

    def __init__(self, store: tensors.TensorStore | None, only: Container[str] | None = None) -> None:
        """With `only`, it records the elements of the tensors at those paths alone."""
        self.tensors: dict[str, torch.Tensor] = {}
        self.plain: dict[str, Any] = {}
        self._store = store
        self._only = only
        self._ancestors: list[int] = []
        self._nodes = 0

    def of_all(self, values: Mapping[str, Any]) -> dict[str, Node]:
        with torch_compat.without_overrides():
            return {path: self._visit(value, path) for path, value in values.items()}

    def _visit(self, value: Any, path: str) -> Node:
        self._nodes += 1
        is_within_limits = len(self._ancestors) <= MAX_DEPTH and self._nodes <= MAX_NODES
        # Most of a module's entries are such.
        if type(value) in (bool, int, type(None)) and is_within_limits and abs(value or 0) < 2**64:
            self.plain[path] = value
            return _simple_node(value)
        if is_within_limits and torch_compat.is_bare(value):
            self.tensors[path] = value
            return Node(class_name(type(value)), "tensor", tensor=self._record(value, path))
        value = torch_compat.unwrapped(value)
        name = class_name(type(torch_compat.awaited(value)))
        if id(value) in self._ancestors:
            steps = len(self._ancestors) - self._ancestors.index(id(value))
            return Node(name, "scalar", f"a cycle, {steps} up")
        if not is_within_limits:
            self.plain[path] = unread = _unread(name, "it is too large or too deeply nested")
            return unread
        self._ancestors.append(id(value))
        earlier = len(self.plain)
        try:
            node = self._describe(value, name, path)
            if node.kind not in ("sequence", "mapping", "object") and not isinstance(value, torch.Tensor):
                self.plain[path] = value
            elif name.startswith("torch."):
                inside = [self.plain.popitem() for _ in range(len(self.plain) - earlier)]
                self.plain.update(entry for entry in reversed(inside) if _is_public_number(*entry))
            elif node.kind != "tensor":
                self.plain[path] = Node(name, "form", ", ".join(node.items) if node.kind == "mapping" else "")
            return node
        except Exception as error:  # noqa: BLE001 - a user's container may raise anything
            return _unread(name, f"reading it raised {type(error).__name__}")
        finally:
            self._ancestors.pop()

    def _describe(self, value: Any, name: str, path: str) -> Node:
        if isinstance(value, torch.Tensor):
            return self._tensor(value, name, path)
        if isinstance(value, Node):
            return value
        if isinstance(value, torch.Generator):
            return Node(
                name,
                "scalar",
                f"in state {hashlib.sha256(tensors.contents(value.get_state())).hexdigest()[:8]}",
            )
        if isinstance(value, (set, frozenset)) and len(set(map(_key, value))) < len(value):
            return _unread(name, "its members have no order in which to pair them")
        if _is_array(value):
            return Node(name, "tensor", tensor=self._store.record_array(value) if self._store else None)
        scalar = _scalar(value)
        if scalar is not None:
            return Node(name, *scalar, children=self._children(_enclosed(value, path), path))
        kind, members = _members(value)
        if kind == "opaque":
            return Node(
                name,
                kind,
                f"a {type(value).__name__} shows no contents",
                hides_values=_may_hold_results(value),
            )
        attributes = [] if kind == "object" else _beside_items(value)
        children = self._children([*members, *attributes], path)
        return Node(name, kind, children=children, attribute_count=len(attributes))

    def _tensor(self, tensor: torch.Tensor, name: str, path: str) -> Node:
        self.tensors[path] = tensor
        tangent = None if path.endswith(TANGENT) else torch_compat.tangent_of(tensor)
        arrived = torch_compat.beneath_transforms(torch_compat.awaited(tensor))
        parts = tensors.parts(arrived)
        attributes = {f".{key}": item for key, item in torch_compat.own_attributes(arrived).items()}
        if tangent is not None:
            attributes[TANGENT] = tangent
        if (tensor.is_leaf or tensor.retains_grad) and tensor.grad is not None:
            attributes[".grad"] = tensor.grad
        if type(tensor).__name__ == "DTensor":
            attributes[".placements"] = str(tensor.placements)
        children = self._children({**attributes, **parts}.items(), path) if attributes or parts else {}
        record = self._record(arrived, path)
        if record and arrived is not tensor:
            # The wrapper has the autograd history, and the tensor beneath it has the values.
            record = replace(record, requires_grad=tensor.requires_grad, is_leaf=tensor.is_leaf)
        return Node(name, "tensor", tensor=record, children=children)

    def _record(self, tensor: torch.Tensor, path: str) -> Tensor | None:
        is_wanted = self._only is None or path in self._only
        return self._store.record(tensor, with_elements=is_wanted) if self._store else None

    def _children(self, members: Iterable[tuple[str, Any]], path: str) -> dict[str, Node]:
        children: dict[str, Node] = {}
        for step, member in members:
            unique = f"{step}#{len(children)}" if step in children else step
            children[unique] = self._visit(member, path + unique)
        return children


def find_tensors(values: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    snapshot = Snapshot(None)
    snapshot.of_all(values)
    return snapshot.tensors


@functools.lru_cache(maxsize=1024, typed=True)
def _simple_node(value: int | None) -> Node:
    return Node(type(value).__name__, "scalar", repr(value))


def _unread(name: str, reason: str) -> Node:
    return Node(name, "opaque", reason, hides_values=True)


def _is_public_number(path: str, value: Any) -> bool:
    """Says if it is a number that a program reads from one of torch's objects, such as a learning rate."""
    return type(value) in (int, float) and "._" not in path


def _may_hold_results(value: Any) -> bool:
    if isinstance(value, (Iterator, Awaitable, AsyncIterator)) and not isinstance(value, io.IOBase):
        return True
    home = type(value).__module__.partition(".")[0]
    return home not in _INERT_MODULES and type(value) is not object


def _enclosed(value: Any, path: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields the tensors in the closure of a function that a call returns, which may be its result."""
    if type(value) is types.FunctionType and path.startswith("output"):
        for index, cell in enumerate(value.__closure__ or ()):
            for held in gc.get_referents(cell):
                if issubclass(type(held), torch.Tensor):
                    yield f".__closure__[{index}].cell_contents", held


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, (numpy.ndarray, numpy.generic)):
        return False
    return value.dtype.kind in "biufc"


def _scalar(value: Any) -> tuple[Literal["scalar", "string", "number"], str] | None:
    if isinstance(value, enum.Enum):
        return "scalar", f"{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return "string", encodable(str.__str__(value))
    for kind in (float, complex):
        if isinstance(value, kind):
            return "number", kind.__repr__(value)
    if isinstance(value, _BY_REPR) or type(value).__module__.partition(".")[0] in _VALUE_MODULES:
        return "scalar", encodable(repr(value))
    if inspect.isclass(value):
        return "scalar", class_name(value)
    if inspect.isroutine(value) or inspect.ismodule(value):
        return "scalar", getattr(value, "__name__", "a function")
    if torch_compat.is_triton_kernel(value):
        return "scalar", "a Triton kernel"
    return None


def _members(value: Any) -> tuple[Literal["object", "mapping", "sequence", "opaque"], list[tuple[str, Any]]]:
    if isinstance(value, torch.nn.Module):
        return "object", [(f".{name}", item) for name, item in module_entries(value).items()]
    if isinstance(value, Mapping):
        return "mapping", [(f"[{_key(key)}]", item) for key, item in value.items()]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "sequence", [(f".{name}", item) for name, item in zip(value._fields, value)]
    if isinstance(value, (set, frozenset)):
        return "sequence", [(f"{{{_key(item)}}}", item) for item in sorted(value, key=_key)]
    if isinstance(value, (tuple, list, collections.deque, collections.UserList, Set, ValuesView)):
        return "sequence", [(f"[{index}]", item) for index, item in enumerate(value)]
    if type(value).__name__ in ("ndarray", "array") and hasattr(value, "tolist"):
        return "object", [(".tolist()", value.tolist())]
    attributes = _attributes(value)
    if attributes is None:
        return "opaque", []
    return "object", [(f".{name}", item) for name, item in attributes.items()]


def _beside_items(container: Any) -> list[tuple[str, Any]]:
    """Returns the attributes of a subclass of a container, less those that hold its items."""
    # The standard library's own containers, and torch's named results, keep nothing else of the program's.
    if type(container).__module__.partition(".")[0] in ("builtins", "collections", "torch"):
        return []
    attributes = torch_compat.without_compiler_marks(_own_attributes(container))
    if not isinstance(container, (dict, list, tuple, set, frozenset, collections.deque)):
        attributes = {name: item for name, item in attributes.items() if name != "data" and name[0] != "_"}
    items = container if isinstance(container, dict) else {}
    return [
        (f".{name}", item)
        for name, item in sorted(attributes.items())
        if not (dict.__contains__(items, name) and dict.__getitem__(items, name) is item)
    ]


def _own_attributes(value: Any) -> dict[str, Any]:
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def _attributes(value: Any) -> dict[str, Any] | None:
    """Returns an object's attributes, or None for one that shows no contents or must not be entered."""
    if isinstance(value, slice):
        return {"start": value.start, "stop": value.stop, "step": value.step}
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, torch.Future):
        return {"value()": value.value()} if value.done() else None
    if isinstance(value, concurrent.futures.Future):
        return {"result()": value.result()} if value.done() else None
    if isinstance(value, queue.Queue):
        return {"queue": value.queue}
    if isinstance(value, BaseException):
        return {"args": value.args}
    kind: Any = type(value)
    # Loggers, files and the like lead into the whole interpreter, which a compile does change.
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    is_closed = is_standard_library(file) or is_test_runner(file) or kind.__module__ == "builtins"
    if (is_closed and kind.__name__ not in _OPEN_STANDARD_CLASSES) or torch_compat.is_sharding_state(kind):
        return None
    found = _own_attributes(value)
    written_in_python = file.endswith(".py") and kind.__new__ is object.__new__
    return found if found or written_in_python else None


def _key(key: Any) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(_key, key))})"
    if isinstance(key, str):
        return repr(str.__str__(key))
    if type(key) is int and key in _ADDRESSES:
        return "<id>"
    scalar = _scalar(key)
    return scalar[1] if scalar else f"<{type(key).__name__}>"
