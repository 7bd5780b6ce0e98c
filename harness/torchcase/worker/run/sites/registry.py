"""Keeps the hooks and the tracked programs of a process, and passes their calls to the observer."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, Protocol

from ... import torch_compat
from ...protocol.calls import Site
from ...protocol.recipe import Recipe
from ...protocol.scripts import ScriptRecord
from ...record import failure
from ...record.arguments import Arguments
from ..context import RunContext
from .patches import Patches

Function = Callable[..., Any]


@dataclass(eq=False)
class TrackedProgram:
    """One program that was handed to the compiler at one site."""

    site: Site
    # Names it alike in every run of the script.
    key: str
    # The user's own module or function.
    source: Any
    # Compiles it at its first call, if the mode was not yet known when the site was met.
    compile_lazily: Callable[[], Function] | None = None
    # Likewise compiles a copy of it.
    compile_copy: Function | None = None
    # For an exported program, which holds its weights itself.
    read_state: Callable[[], dict[str, Any]] | None = None
    is_target: bool = False
    # Makes the same call uncompiled, where that is known.
    uncompiled: Function | None = None
    calls: int = 0
    is_recorded: bool = False
    # It was called inside another site's call, or in a forked process.
    was_nested: bool = False
    is_forked: bool = False
    # It was compiled before any call, as by `aot_compile`.
    is_precompiled: bool = False

    @functools.cached_property
    def in_backward(self) -> TrackedProgram:
        """Numbers the calls in a backward pass apart, since the compiler may trace through some."""
        self.was_nested = True
        return replace(self, key=f"{self.key} backward", calls=0)

    @property
    def code(self) -> str:
        """A name that programs share if Dynamo may share their graphs. Empty if Dynamo does not run it."""
        source = inspect.unwrap(getattr(self.source, "__func__", self.source))
        code = getattr(source, "__code__", None)
        name = f"{code.co_filename}:{code.co_firstlineno}" if code else type(source).__qualname__
        return "" if self.is_precompiled or self.site.step else name

    @property
    def latest_key(self) -> str:
        return f"{self.key} {self.calls}"


class Observer(Protocol):
    """What the hooks need of the `ScriptObserver` in `run/observer/`."""

    context: RunContext
    record: ScriptRecord
    namespace: dict[str, Any]
    compares_tensors: bool

    def call(self, tracked: TrackedProgram, run: Function, arguments: Arguments) -> Any: ...

    def step(self, site: Site, stage: str) -> contextlib.AbstractContextManager[None]: ...


class SiteRegistry:
    """What all the hooks of a process share."""

    def __init__(self, recipe: Recipe | None) -> None:
        # None while a suite is collected: each cell then brings its own.
        self.recipe = recipe
        # None in a declared case, whose calls are those of its `model`.
        self.observer: Observer | None = None
        self.patches = Patches()
        # Those on torch.compile. Eager keeps them inside a call, where a program may compile a part.
        self.compile_patches = Patches()
        self.used: dict[Site, None] = {}
        # The callables that sites were given as backends, by their ids.
        self.backends: dict[int, Any] = {}
        # The `read_state` of each exported module, by its id.
        self.state_readers: dict[int, Callable[[], dict[str, Any]]] = {}
        # The programs that ran inside the present call, and that Dynamo did not trace through.
        self.nested: list[TrackedProgram] = []
        self.programs: list[TrackedProgram] = []
        # A program for each of the `with` blocks that turn on compiled autograd, innermost last.
        self.compiled_autograd: list[TrackedProgram] = []
        # Each tries, at the script's end, a program that was compiled ahead of time and never called.
        self.final_calls: list[Callable[[], object]] = []
        # Gives the result of torch.compile its `aot_compile`.
        self.on_compiled_function: Callable[[TrackedProgram, Any], None] = lambda tracked, result: None
        self.pid = os.getpid()
        self._thread = threading.local()
        self._programs_at_site: Counter[str] = Counter()

    @property
    def compiles(self) -> bool:
        return self.recipe is not None and self.recipe.compiles

    @property
    def is_inside(self) -> bool:
        return bool(getattr(self._thread, "is_inside", False))

    @property
    def script(self) -> Observer:
        """The observer, for the hooks that only a script or a test has."""
        assert self.observer is not None
        return self.observer

    def track(self, site: Site, source: Any, **more: Any) -> TrackedProgram:
        self._programs_at_site[site.where] += 1
        source = torch_compat.unwrapped(source)
        tracked = TrackedProgram(site, f"{site.where} {self._programs_at_site[site.where]}", source, **more)
        # An exported module that is then compiled.
        tracked.read_state = self.state_readers.get(id(source))
        self.programs.append(tracked)
        return tracked

    @contextlib.contextmanager
    def suspended(self, for_compiler: bool = True) -> Iterator[None]:
        with (
            self.patches.suspended(),
            self.compile_patches.suspended() if for_compiler else contextlib.nullcontext(),
        ):
            yield

    @contextlib.contextmanager
    def inside(self, for_compiler: bool = True, suspends_in_threads: bool = False) -> Iterator[None]:
        """Suspends the hooks for a block, in which no site is an outermost one.

        That hides the sites from all threads. So another thread does it only for a target, whose code the
        compiler must see as it was written.
        """
        was_inside, self._thread.is_inside = self.is_inside, True
        is_main = threading.current_thread() is threading.main_thread()
        try:
            with self.suspended(for_compiler) if is_main or suspends_in_threads else contextlib.nullcontext():
                yield
        finally:
            self._thread.is_inside = was_inside

    @contextlib.contextmanager
    def step(self, site: Site, stage: str) -> Iterator[None]:
        """Marks a block in which a site does something other than a call, such as to export or to save."""
        observer = None if self.is_inside else self.observer
        with observer.step(site, stage) if observer else contextlib.nullcontext(), self.inside():
            yield

    def make_final_calls(self) -> None:
        for call in self.final_calls:
            with contextlib.suppress(Exception):  # The observer has recorded it.
                call()

    def wrap(self, tracked: TrackedProgram, run: Function) -> Function:
        """Returns a function that calls `run` under observation.

        To Python and Dynamo, it looks as `run` does.
        """

        def call(*args: Any, **kwargs: Any) -> Any:
            if self.should_pass_through():
                tracked.was_nested = True
                if tracked not in self.nested:
                    self.nested.append(tracked)
                return run(*args, **kwargs)
            return self.script.call(tracked, run, Arguments(args, kwargs))

        functools.update_wrapper(call, run)
        is_decorated = hasattr(run, "__wrapped__") and hasattr(run, "__code__")
        if is_decorated and torch_compat.is_traced_as_another(run):
            call.__wrapped__ = run.__wrapped__  # type: ignore[attr-defined]
        torch_compat.look_through(call, run)
        return call

    def should_pass_through(self) -> bool:
        """Says whether a hook should only pass its call on, as inside another site's call.

        It may run under Dynamo, and so calls no Python function that Dynamo would compile.
        """
        is_inside = getattr(self._thread, "is_inside", False)
        return is_inside or self.observer is None or torch_compat.is_under_dynamo()


def calling_user_line() -> str | None:
    """Returns the line of the user's that called a hook, or None if torch itself did, as `cond` does."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _only_passes_on(frame):
        frame = frame.f_back
    if frame is None or not failure.is_users(frame.f_code.co_filename):
        return None
    return failure.location(frame.f_code.co_filename, frame.f_lineno)


def _only_passes_on(frame: FrameType) -> bool:
    """Says whether the frame is our hook, a mock of one, `Module.compile` or `torch.compiler.compile`."""
    scope, code = frame.f_globals, frame.f_code
    is_torchs = code.co_name == "compile" and not failure.is_users(code.co_filename)
    return is_torchs or scope.get("__package__") == __package__ or scope.get("__name__") == "unittest.mock"


def name_of(program: Any) -> str:
    program = torch_compat.unwrapped(program)
    return str(getattr(program, "__name__", None) or type(program).__name__)


def backend_name(backend: Any) -> str:
    return backend if isinstance(backend, str) else name_of(backend)


torch_compat.never_compile(
    *(code for code in SiteRegistry.wrap.__code__.co_consts if getattr(code, "co_name", "") == "call"),
    SiteRegistry.should_pass_through.__code__,
    torch_compat.is_under_dynamo.__code__,
)
