"""Finds the values that a program's code can reach by name, in the case file and in what it imports.

It follows functions, methods, hooks and the classes of objects, but never into torch or the standard library.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import inspect
import sys
import types
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from .. import torch_compat
from ..protocol.values import Node
from ..record.failure import is_in_project, is_users

# Of one container, in the search for code.
_MAX_ITEMS = 1000
# What these hold may be code. So may what the user's own objects and those of these modules hold.
_HOLDERS = (dict, list, tuple, set, frozenset, types.MappingProxyType, property, staticmethod, classmethod)
_HOLDING_MODULES = ("collections", "functools", "types")
_CACHED_FUNCTION: type = type(functools.lru_cache(int))
_PLAIN = (str, bytes, int, float, complex, type(None))
# torch and Python call these, so no code need name them.
_CALLED_FROM_OUTSIDE = ("forward", "backward", "setup_context", "__call__")
# With these, code reaches globals by a computed name, or operators that the dispatcher looks up.
_DYNAMIC_LOOKUPS = frozenset(("globals", "eval", "exec", "ops"))
# If a program reaches more closure variables and defaults in a package outside the project, only that
# package's globals are kept, and its code is followed as an installed package's is.
MAX_OUTSIDE_VALUES = 1000
# For each such package that this process has met, whether it is so large. A call cannot change the answer.
_is_large: dict[str, bool] = {}


@dataclass
class Reachable:
    """The values that a program's code can reach."""

    # By name: `total` for the case's own, and `package.module:total` for another module's.
    values: dict[str, Any] = field(default_factory=dict)
    # Those of installed packages that are neither modules nor tensors: mostly caches and registries.
    installed: dict[str, Any] = field(default_factory=dict)
    # The functions that keep their results, as under `lru_cache`.
    cached: dict[str, Any] = field(default_factory=dict)
    # The globals of each function that was followed, by what the names of its values start with.
    scopes: dict[str, dict[str, Any]] = field(default_factory=dict)


def find_reachable(
    model: Any, others: Iterable[Any], namespace: dict[str, Any], every_method: bool = True
) -> Reachable:
    """Finds what the model reaches, and then the `others`. It leaves out what the model itself holds.

    Without `every_method`, the classes of the project's other files are followed as installed ones are.
    """
    roots = (model, *others)
    while True:
        walk = _Walk(torch_compat.unwrapped(model), namespace, every_method)
        with contextlib.suppress(_LargePackage):
            for root in roots:
                walk.follow(root)
            _is_large.update(dict.fromkeys(walk.outside_values, False))
            return replace(walk.found, values=dict(sorted(walk.found.values.items())))


class _LargePackage(Exception):
    """The search has met a package that counts as large from now on, and must start again."""


class _Walk:
    """One search through functions, classes and objects, which collects values in `found`."""

    def __init__(self, model: Any, namespace: dict[str, Any], every_method: bool) -> None:
        self._every_method = every_method
        self.found = Reachable()
        self._namespace = namespace
        self._pending: deque[Any] = deque()
        self._seen: dict[int, Any] = {}
        self._slots: set[object] = set()
        self._own = {id(model), *map(id, model.modules() if isinstance(model, torch.nn.Module) else ())}
        self._kept: set[int] = set()
        self._uses_of_name = Counter({"model": 1})
        # How many values it has kept of each package outside the project that no search has met before.
        self.outside_values: Counter[str] = Counter()
        # An installed class has hundreds of methods, so each waits until some code names it.
        self._named = set(_CALLED_FROM_OUTSIDE)
        self._waiting: dict[str, list[Any]] = defaultdict(list)

    def follow(self, root: Any) -> None:
        self._pending.append(root)
        while self._pending:
            item = self._pending.popleft()
            if issubclass(type(item), _PLAIN):
                continue
            item = torch_compat.unwrapped(item)
            if id(item) not in self._seen:
                self._seen[id(item)] = item
                self._visit(item)

    def _visit(self, item: Any) -> None:
        # By its class, since a proxy or a lazy module would run code of its own to answer `isinstance`.
        kind = type(item)
        if kind is types.FunctionType:
            self._function(item)
        elif issubclass(kind, (types.MethodType, types.BuiltinMethodType)):
            if item.__self__ is not None:
                self._keep("self", item.__self__, id(item.__self__))
            self._pending.append(getattr(item, "__func__", None))
        elif issubclass(kind, functools.partial):
            bound = {**{f"bound{index}": value for index, value in enumerate(item.args)}, **item.keywords}
            for name, value in bound.items():
                self._keep(name, value, (id(item), name))
            self._pending.append(item.func)
        elif issubclass(kind, type):
            self._class(item)
        elif not issubclass(kind, types.ModuleType):
            self._object(item)

    def _function(self, function: types.FunctionType) -> None:
        self._pending += (vars(function).get(name) for name in ("__wrapped__", "registry"))
        scope, code = function.__globals__, function.__code__
        if not self._is_followed(scope):
            # A compiled function's closure leads to its backend, which is no part of the program.
            if torch_compat.is_traced_as_another(function) and "__wrapped__" in vars(function):
                return
            # A decorator of torch's or Python's keeps the user's function here.
            held = gc.get_referents(*function.__closure__ or ())
            self._pending += (item for item in held if type(item) is types.FunctionType)
            return
        is_installed, mentioned = _is_installed(scope), _mentioned(code)
        self.found.scopes[self._path(scope, "")] = scope
        if not is_installed and _DYNAMIC_LOOKUPS.intersection(mentioned):
            self._any_global(scope)
        for name in mentioned:
            self._named.add(name)
            self._pending += self._waiting.pop(name, ())
        # Disassembling tells globals from attributes, but is too slow for a whole library.
        self._globals(scope, mentioned if is_installed else _names_in(code, "_GLOBAL"), mentioned)
        for name in () if is_installed else _names_in(code, "STORE_GLOBAL"):
            # A function is state too, once the program can bind its name to another.
            if _is_code(scope.get(name)):
                self.found.values[self._path(scope, name)] = scope[name]
        for name in () if is_installed else _names_in(code, "IMPORT_NAME"):
            for module in map(sys.modules.get, (name, f"{scope.get('__package__')}.{name}".rstrip("."))):
                self._attributes(module, mentioned)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # An empty cell.
                self._keep(name, cell.cell_contents, id(cell), scope, is_enclosed=True)
                self._attributes(cell.cell_contents, mentioned)
        defaults = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
        for name, value in (*defaults, *(function.__kwdefaults__ or {}).items()):
            self._keep(name, value, (id(function), name), scope, is_enclosed=True)
        for name, value in torch_compat.without_compiler_marks(vars(function)).items():
            self._keep_member(scope, f"{function.__name__}.{name}", value)

    def _globals(self, scope: dict[str, Any], names: Iterable[str], mentioned: tuple[str, ...]) -> None:
        for name in names:
            if name in scope and not name.startswith("__"):
                self._keep_member(scope, name, scope[name])
                self._attributes(scope[name], mentioned)

    def _any_global(self, scope: dict[str, Any]) -> None:
        """Keeps every tensor and module of a scope, for code that can reach one without spelling its name."""
        for name, value in list(scope.items()):
            self._pending += torch_compat.custom_operator_code(value)
            if issubclass(type(value), (torch.Tensor, torch.nn.Module)) and not name.startswith("__"):
                self._keep_member(scope, name, value)

    def _attributes(self, module: Any, mentioned: tuple[str, ...]) -> None:
        """Follows those of a module's globals that the code mentions, as in `library.net`."""
        visit = id(module), mentioned
        if issubclass(type(module), types.ModuleType) and visit not in self._slots:
            self._slots.add(visit)
            if self._is_followed(vars(module)):
                self._globals(vars(module), mentioned, mentioned)

    def _class(self, kind: type) -> None:
        for base in kind.__mro__[:-1]:
            scope = _scope_of(base)
            if not self._is_followed(scope):
                continue
            is_large = _is_installed(scope) or not (self._every_method or scope is self._namespace)
            for name, member in vars(base).items():
                if name == "__init__" and issubclass(base, torch.nn.Module):
                    continue
                if is_large and name not in self._named:
                    self._waiting[name].append(member)
                else:
                    self._pending.append(member)
            for name, member in torch_compat.without_compiler_marks(vars(base)).items():
                if not hasattr(type(member), "__get__") and name != "_abc_impl":
                    self._keep_member(scope, f"{base.__name__}.{name}", member)

    def _object(self, item: Any) -> None:
        kind = type(item)
        self._pending += (kind, *torch_compat.custom_operator_code(item))
        for hook in torch_compat.hooks_of(item):
            if self._is_followed(_scope_of(type(hook))):
                self._keep(type(hook).__name__, hook, id(hook))
            self._pending.append(hook)
        if issubclass(kind, torch.nn.Module):
            self._pending += [
                *torch_compat.own_children(item).values(),
                *torch_compat.own_entries(item).values(),
            ]
        elif _may_hold_code(kind) or self._is_followed(_scope_of(kind)):
            # The collector knows every kind of slot, and runs none of the object's own code.
            held = gc.get_referents(item)
            self._pending += held if len(held) <= _MAX_ITEMS else ()

    def _keep_member(self, scope: dict[str, Any], name: str, value: Any) -> None:
        path = self._path(scope, name)
        self._keep(path, value, path, scope)

    def _path(self, scope: dict[str, Any], name: str) -> str:
        return name if scope is self._namespace else f"{scope.get('__name__')}:{name}"

    def _keep(
        self,
        name: str,
        value: Any,
        slot: object,
        scope: dict[str, Any] | None = None,
        is_enclosed: bool = False,
    ) -> None:
        """Adds a value to the result. `slot` is its place, which tells two variables of one name apart."""
        if slot in self._slots:
            return
        self._slots.add(slot)
        value = torch_compat.unwrapped(value)
        kind, is_own = type(value), scope is self._namespace
        is_installed = scope is not None and not is_own and _is_installed(scope)
        is_watched_global = scope is not None and not is_enclosed and _is_large.get(_package_of(scope))
        is_torchs = issubclass(kind, (torch.nn.Module, torch.Tensor))
        if is_torchs or not is_installed or issubclass(kind, (type, types.FunctionType)):
            self._pending.append(value)
        if kind is _CACHED_FUNCTION and self._is_followed(_scope_of(value)):
            self.found.cached.setdefault(name, value)
        if kind is _CACHED_FUNCTION and not is_installed and self._is_followed(_scope_of(value)):
            # Dynamo traces through the cache, so what it holds differs even in a healthy program.
            value = Node("", "opaque", "a cached function shows no contents")
        if _is_code(value) or id(value) in self._own:
            return
        if is_installed and not (is_torchs or is_watched_global):
            self.found.installed.setdefault(name, value)
        elif (is_own and not is_enclosed) or issubclass(kind, _PLAIN) or id(value) not in self._kept:
            self._kept.add(id(value))
            # The model's own entries stand under `model`, which so counts as used.
            self._uses_of_name[name] += 1
            uses = self._uses_of_name[name]
            self.found.values[f"{name}#{uses}" if uses > 1 else name] = value
            if scope is not None and is_enclosed and not is_torchs:
                self._count_value_of(scope)

    def _count_value_of(self, scope: dict[str, Any]) -> None:
        package = _package_of(scope)
        if (
            package in _is_large
            or scope is self._namespace
            or _is_projects(str(scope.get("__file__")), package)
        ):
            return
        self.outside_values[package] += 1
        if self.outside_values[package] > MAX_OUTSIDE_VALUES:
            _is_large[package] = True
            raise _LargePackage

    def _is_followed(self, scope: dict[str, Any]) -> bool:
        file = scope.get("__file__")
        return scope is self._namespace or (isinstance(file, str) and is_users(file))


def _may_hold_code(kind: type) -> bool:
    return issubclass(kind, _HOLDERS) or kind.__module__ in _HOLDING_MODULES


def _is_code(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, (type, types.ModuleType)) or kind.__module__ in ("typing", "torch._ops"):
        return True
    if torch_compat.is_triton_kernel(value):
        return True
    return kind.__module__ in ("builtins", "functools") and (callable(value) or inspect.isroutine(value))


def _scope_of(code: Any) -> dict[str, Any]:
    return getattr(sys.modules.get(str(code.__module__)), "__dict__", {})


def _package_of(scope: dict[str, Any]) -> str:
    return str(scope.get("__name__")).partition(".")[0]


def _is_installed(scope: dict[str, Any]) -> bool:
    package = _package_of(scope)
    return _is_large.get(package) or _is_installed_file(str(scope.get("__file__")), package)


@functools.cache
def _is_installed_file(file: str, package: str) -> bool:
    """Says whether it is a third party's. The project's own is not, even if CI installed a copy."""
    in_site_packages = any(part in ("site-packages", "dist-packages") for part in Path(file).parts)
    return in_site_packages and not _has_folder_in_project(package)


@functools.cache
def _is_projects(file: str, package: str) -> bool:
    return is_in_project(file) or _has_folder_in_project(package)


def _has_folder_in_project(package: str) -> bool:
    return any(Path(folder, package).is_dir() for folder in (".", "src"))


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


@functools.cache
def _mentioned(code: types.CodeType) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for inner in _with_inner(code) for name in inner.co_names))


@functools.cache
def _names_in(code: types.CodeType, operation: str) -> list[str]:
    wanted = {number for name, number in dis.opmap.items() if name.endswith(operation)}
    # Disassembling is slow, and most functions import nothing and rebind no global.
    codes = (inner for inner in _with_inner(code) if wanted.intersection(inner.co_code[::2]))
    return [step.argval for inner in codes for step in dis.get_instructions(inner) if step.opcode in wanted]
