"""Hooks the sites that compile from an example: `aot_compile`, and AOTAutograd's joint graph."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any

import torch

from ... import entry_points, torch_compat
from ...protocol.calls import Site
from ...protocol.scripts import Unobserved
from ...record import generators, graphs
from ...record.arguments import Arguments
from .. import export_tracing
from .export_placeholder import digest_of, real_of, write_placeholder_file
from .registry import Function, SiteRegistry, TrackedProgram, calling_user_line, name_of

(_JOINT_COMPILE,) = entry_points.KINDS["joint_compile"]


class _EagerFunction:
    """What `aot_compile` returns in eager: the program, with the methods of a compiled function."""

    def __init__(self, program: Function) -> None:
        self._program = program

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._program(*args, **kwargs)

    def disable_guard_check(self) -> None:
        pass

    def save_compiled_function(self, path: str, *more: Any, **options: Any) -> None:
        write_placeholder_file(path, f"function {id(self)}".encode())


@dataclass
class _JointGraph:
    site: Site
    module: torch.nn.Module
    is_called: bool = False


class AheadOfTimeHooks:
    def __init__(self, sites: SiteRegistry) -> None:
        self._sites = sites
        # Saved functions by their files' contents, and joint graphs by their ids.
        self._saved: dict[object, TrackedProgram] = {}
        self._joints: dict[int, tuple[_JointGraph, Any]] = {}
        sites.on_compiled_function = self._offer_aot_compile
        sites.patches.hook_entry_points("load_compiled_function", self._load)
        sites.patches.hook_entry_points("joint_export", self._export_joint)
        sites.patches.hook_entry_points("joint_compile", self._compile_joint)

    def _offer_aot_compile(self, tracked: TrackedProgram, function: Any) -> None:
        if inspect.isfunction(function) and (hasattr(function, "aot_compile") or not self._sites.compiles):
            real = getattr(function, "aot_compile", None)
            function.aot_compile = functools.partial(self._aot_compile, tracked, real)  # type: ignore[attr-defined]

    def _aot_compile(self, tracked: TrackedProgram, real: Function | None, example_inputs: Any) -> Any:
        tracked.was_nested = True
        example = Arguments(tuple(example_inputs[0]), dict(example_inputs[1]))
        copy = export_tracing.copy_of(example)
        source: Any = tracked.uncompiled
        # A method's result takes its object as an argument.
        owner, uncompiled = (
            ((source.__self__,), source.__func__) if inspect.ismethod(source) else ((), source)
        )
        with self._sites.step(tracked.site, "aot_compile"):
            if self._sites.compiles:
                graphs.count_graph(is_dynamos=False)
                # A function that was compiled while a suite was imported is only an eager wrapper so far.
                compiled: Any = tracked.compile_lazily() if tracked.compile_lazily else None
                result = (real or compiled.aot_compile)(example_inputs)
            else:
                result = _EagerFunction(uncompiled)
        own = self._observe(tracked.site, uncompiled, result)
        self._sites.final_calls.append(lambda: own.calls or result(*owner, *copy.args, **copy.kwargs))
        return result

    def _observe(self, site: Site, source: Any, result: Any) -> TrackedProgram:
        """Has the calls of a compiled function observed, and the files that it is saved to remembered."""
        tracked = self._sites.track(site, source, uncompiled=source, is_precompiled=True)
        kind = type(result)
        call = self._sites.wrap(tracked, functools.partial(kind.__call__, result))

        def save(function: Any, path: str, *more: Any, **options: Any) -> Any:
            with self._sites.step(tracked.site, "save"):
                saved = kind.save_compiled_function(function, path, *more, **options)
            self._saved[digest_of(path)] = tracked
            return saved

        members = {"__call__": staticmethod(call), "save_compiled_function": save}
        result.__class__ = type(kind.__name__, (kind,), members)
        return tracked

    def _load(self, original: Function, file: Any, *more: Any, **options: Any) -> Any:
        saved = None if self._sites.should_pass_through() else self._saved.get(digest_of(file))
        if saved is None or saved.uncompiled is None:
            return original(file, *more, **options)
        with self._sites.step(saved.site, "load"):
            result = (
                original(file, *more, **options) if self._sites.compiles else _EagerFunction(saved.uncompiled)
            )
        self._observe(saved.site, saved.uncompiled, result)
        return result

    def _export_joint(self, original: Function, *args: Any, **options: Any) -> Any:
        """Exports a joint graph. It does so in eager too, since scripts read and edit the graph."""
        where = None if self._sites.should_pass_through() else calling_user_line()
        if where is None:
            return original(*args, **options)
        given = inspect.signature(original).bind(*args, **options).arguments
        module = given.pop("mod")
        example = Arguments(tuple(given.pop("args")), given.pop("kwargs", None) or {})
        stack, module, copy = given.pop("stack"), real_of(module), export_tracing.copy_if_real(example)
        joint = _JointGraph(Site(where, name_of(module), step="joint"), module)
        self._sites.used[joint.site] = None

        def export(stack: Any, example: Arguments) -> Any:
            device = self._sites.script.context.job.device
            with self._sites.step(joint.site, "export"), generators.preserved(device):
                exported = original(stack, module, example.args, example.kwargs, **given)
            self._joints[id(exported)] = joint, exported
            return exported

        def call_unused() -> None:
            if joint.is_called:
                return
            if copy is None:
                self._sites.script.record.unobserved.append(Unobserved("no example", joint.site))
                return
            # The script's own graph ended with its stack.
            with contextlib.ExitStack() as own_stack:
                compiled = pkgutil.resolve_name(_JOINT_COMPILE)(export(own_stack, copy))
            weights = (tensor for _, tensor in torch_compat.registered_tensors(module))
            compiled(*weights, *copy.args, **copy.kwargs)

        self._sites.final_calls.append(call_unused)
        return export(stack, example)

    def _compile_joint(self, original: Function, jd: Any, **options: Any) -> Any:
        if self._sites.should_pass_through() or id(jd) not in self._joints:
            return original(jd, **options)
        joint = self._joints[id(jd)][0]
        names = [*jd.params_spec, *jd.buffers_spec]

        def uncompiled(*args: Any, **kwargs: Any) -> Any:
            weights = dict(zip(names, args))
            return torch.func.functional_call(joint.module, weights, args[len(names) :], kwargs)

        with self._sites.step(joint.site, "compile"):
            compiled = original(jd, **options) if self._sites.compiles else uncompiled
        tracked = self._sites.track(joint.site, uncompiled, uncompiled=uncompiled)
        observed = self._sites.wrap(tracked, compiled)

        def call(*args: Any, **kwargs: Any) -> Any:
            joint.is_called = True
            return observed(*args, **kwargs)

        return call
