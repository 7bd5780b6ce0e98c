"""Implements `--target`: makes a site of each function and module class whose dotted name matches a glob."""

from __future__ import annotations

import contextlib
import difflib
import functools
import importlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch

from ... import torch_compat
from ...errors import CaseError
from ...import_hook import on_later_imports
from ...protocol.calls import Site
from ...record import failure
from ...record.arguments import Arguments
from ...record.snapshot import find_tensors
from .compiling import keywords_for
from .registry import Function, SiteRegistry, TrackedProgram

_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_RECOMPILE_LIMIT = 64


class TargetHooks:
    def __init__(self, sites: SiteRegistry, globs: Sequence[str]) -> None:
        self._sites = sites
        self._globs = globs
        self._hooked: set[int] = set()
        # By the id of a function or a module, and whether that is called rather than its `forward`.
        self._programs: dict[tuple[int, bool], TrackedProgram] = {}

    def install(self) -> None:
        """Hooks what matches, now and in later imports. Raises CaseError for a glob that matches nothing."""
        packages = {_fixed_start(glob).partition(".")[0] for glob in self._globs}
        for glob in self._globs:
            _import_start_of(glob)
        found = {name: one for module in _loaded(packages) for name, one in _members(module)}
        for glob in self._globs:
            if not any(fnmatchcase(name, glob) for name in found):
                raise CaseError(
                    f"--target {glob}: no function or module class has such a name. {_hint(glob, found)}"
                )
        self._hook_matches(found)

        # A test may import more of the package.
        def is_wanted(name: str) -> bool:
            is_submodule = "." in name and name.partition(".")[0] in packages
            return is_submodule and "test" not in name.rpartition(".")[2]

        on_later_imports(is_wanted, lambda module: self._hook_matches(dict(_members(module))))

    def _hook_matches(self, found: dict[str, Any]) -> None:
        for name, target in found.items():
            if id(target) not in self._hooked and any(fnmatchcase(name, glob) for glob in self._globs):
                self._hooked.add(id(target))
                (self._hook_class if isinstance(target, type) else self._hook_function)(target)

    def _hook_function(self, function: types.FunctionType) -> None:
        # What gets no tensor is a factory or a helper, and no program.
        self._replace_code(
            function, lambda given: self._tracked(function) if find_tensors(given.by_path()) else None
        )

    def _replace_code(
        self, function: types.FunctionType, tracked_for: Callable[[Arguments], TrackedProgram | None]
    ) -> None:
        """Diverts a function by its `__code__`, since tests hold it under names that we cannot know."""
        original = types.FunctionType(
            function.__code__,
            function.__globals__,
            function.__name__,
            function.__defaults__,
            function.__closure__,
        )
        original.__kwdefaults__, original.__annotations__ = function.__kwdefaults__, function.__annotations__

        def dispatch(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            tracked = None if self._sites.should_pass_through() else tracked_for(Arguments(args, kwargs))
            if tracked is None:
                return original(*args, **kwargs)
            if inspect.ismethod(tracked.source):
                return self._sites.script.call(tracked, tracked.source, Arguments(args[1:], kwargs))
            return self._sites.script.call(tracked, original, Arguments(args, kwargs))

        self._sites.patches.set(function, "__code__", _trampoline(dispatch, function.__code__))
        # For `inspect` and TorchScript, which read its source.
        if "__wrapped__" not in vars(function):
            self._sites.patches.set(function, "__wrapped__", original)

    def _hook_class(self, kind: Any) -> None:
        own = vars(kind).get("__call__")

        def call(module: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            run = types.MethodType(own, module) if own else super(kind, module).__call__  # type: ignore[misc]
            if type(module) is not kind or self._sites.should_pass_through():
                return run(*args, **kwargs)
            return self._sites.script.call(self._tracked(module), module, Arguments(args, kwargs))

        self._sites.patches.set(kind, "__call__", call)
        # Tests also call it directly. Several classes may inherit one.
        forward = kind.forward
        if type(forward) is not types.FunctionType or id(forward) in self._hooked:
            return
        if failure.is_users(_written_code(forward).co_filename) and not torch_compat.is_traced_as_another(
            forward
        ):
            self._hooked.add(id(forward))
            self._replace_code(forward, self._tracked_forward)

    def _tracked_forward(self, given: Arguments) -> TrackedProgram | None:
        module = next(iter(given.args), None)
        return self._tracked(module.forward) if id(type(module)) in self._hooked else None  # type: ignore[union-attr]

    def _tracked(self, program: Any) -> TrackedProgram:
        owner: Any = program.__self__ if inspect.ismethod(program) else program
        key = id(owner), owner is program
        if key not in self._programs:
            named = type(owner) if isinstance(owner, torch.nn.Module) else owner
            site = Site(_definition_of(named), named.__name__)

            @functools.cache
            def compiled() -> Function:
                recipe = self._sites.recipe
                assert recipe is not None
                with self._sites.step(site, "compile"):
                    # The test never meant to compile, and may well call it with many kinds of argument.
                    torch_compat.raise_recompile_limit(_RECOMPILE_LIMIT)
                    return torch.compile(program, **keywords_for(recipe, {})) if recipe.backend else program  # type: ignore[no-any-return]

            self._programs[key] = self._sites.track(
                site, program, uncompiled=program, compile_lazily=compiled, is_target=True
            )
        return self._programs[key]


def _trampoline(dispatch: Function, original: types.CodeType) -> types.CodeType:
    """Makes code that only calls `dispatch`, with as many free variables as the code that it replaces."""
    names = [f"free{index}" for index in range(len(original.co_freevars))]
    source = (
        f"def outer({', '.join(names)}):\n"
        f" def jump(*args, **kwargs):\n  {'nonlocal ' + ', '.join(names) if names else 'pass'}\n"
        "  return 'dispatch'.__call__(*args, **kwargs)"
    )
    code = compile(source, "<target>", "exec")
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    constants = tuple(dispatch if constant == "dispatch" else constant for constant in code.co_consts)
    return code.replace(co_consts=constants, co_name=original.co_name, co_freevars=original.co_freevars)


def _definition_of(target: Any) -> str:
    """Returns a target's file and line. For a class, that is its `forward` or else its first own method."""
    parts = [vars(target).get("forward"), *vars(target).values()] if isinstance(target, type) else [target]
    functions = (inspect.unwrap(part) for part in parts if inspect.isfunction(part))
    codes = (getattr(function, "__code__", None) for function in functions)
    code = next((code for code in codes if code and failure.is_users(code.co_filename)), None)
    return failure.location(code.co_filename, code.co_firstlineno) if code else str(target.__module__)


def _written_code(function: Any) -> types.CodeType:
    """Returns a function's code from beneath its decorators, such as `contextmanager`."""
    code: types.CodeType = getattr(inspect.unwrap(function), "__code__", function.__code__)
    return code


def _fixed_start(glob: str) -> str:
    return glob if not re.search(r"[*?\[]", glob) else re.split(r"[*?\[]", glob)[0].rpartition(".")[0]


def _import_start_of(glob: str) -> None:
    parts = _fixed_start(glob).split(".")
    # The rest is no module, or the glob is reported as matching nothing.
    with contextlib.suppress(Exception):
        for count in range(1, len(parts) + 1):
            importlib.import_module(".".join(parts[:count]))


def _loaded(packages: set[str]) -> Iterator[types.ModuleType]:
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        is_named = name.partition(".")[0] in packages
        if is_named or ("" in packages and isinstance(file, str) and failure.is_users(file)):
            yield module


def _members(module: types.ModuleType) -> Iterator[tuple[str, Any]]:
    """Yields the functions and module classes that a module defines, or offers as a package, but no test."""
    scope = vars(module)
    package = str(scope.get("__name__"))
    for name, value in list(scope.items()):
        kind = type(value)
        is_function = kind is types.FunctionType and not _written_code(value).co_flags & _NOT_PLAIN
        is_test_or_private = name.startswith(("test_", "pytest_", "__"))
        if is_function and (is_test_or_private or torch_compat.is_traced_as_another(value)):
            continue
        if is_function or (issubclass(kind, type) and issubclass(value, torch.nn.Module)):
            home = str(value.__module__)
            is_offered = "__path__" in scope and home.partition(".")[0] == package.partition(".")[0]
            if home == package or is_offered:
                yield f"{package}.{name}", value


def _hint(glob: str, found: dict[str, Any]) -> str:
    packages = {name.partition(".")[0] for name in sys.modules}
    names = {*found, *(f"{name.rpartition('.')[0]}.*" for name in found)}
    if not names:
        top, dot, rest = glob.partition(".")
        names = {f"{package}{dot}{rest}" for package in difflib.get_close_matches(top, packages)} - {glob}
    close = difflib.get_close_matches(glob, names, n=3, cutoff=0)
    return f"The nearest: {', '.join(close)}." if close else "Start with a package that the tests import."
