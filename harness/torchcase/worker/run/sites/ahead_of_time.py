"""The sites that compile from an example: `aot_compile`, and AOTAutograd's joint graph with descriptors."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any

import torch

from ... import torch_compat
from ...protocol.calls import Site
from ...protocol.scripts import Unobserved
from ...record import generators, graphs
from ...record.arguments import Arguments
from .. import tracing
from .hub import Door, Function, Hub, name_of, users_line
from .unexported import digest_of, real_of, write_token
from .watch import Watch


class _Uncompiled:
    """What eager has in the place of the result of `aot_compile`."""

    def __init__(self, program: Function) -> None:
        self._program = program

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._program(*args, **kwargs)

    def disable_guard_check(self) -> None:
        pass

    def save_compiled_function(self, path: str, *more: Any, **options: Any) -> None:
        write_token(path, f"function {id(self)}".encode())


@dataclass
class _Joint:
    site: Site
    module: torch.nn.Module
    is_called: bool = False


class AheadOfTime:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        # Saved functions by their files' contents, and joint graphs by their ids.
        self._saved: dict[object, Door] = {}
        self._joints: dict[int, tuple[_Joint, Any]] = {}
        hub.on_compiled_function = self._offer_aot_compile
        hub.patches.hook("torch.compiler:load_compiled_function", self._load)
        hub.patches.hook(torch_compat.JOINT_EXPORT, self._export_joint)
        hub.patches.hook(torch_compat.JOINT_COMPILE, self._compile_joint)

    @property
    def _watch(self) -> Watch:
        assert isinstance(self._hub.observer, Watch)
        return self._hub.observer

    def _offer_aot_compile(self, door: Door, function: Any) -> None:
        if inspect.isfunction(function) and (hasattr(function, "aot_compile") or not self._hub.compiles):
            real = getattr(function, "aot_compile", None)
            function.aot_compile = functools.partial(self._aot_compile, door, real)  # type: ignore[attr-defined]

    def _aot_compile(self, door: Door, real: Function | None, example_inputs: Any) -> Any:
        door.is_passed = True
        example = Arguments(tuple(example_inputs[0]), dict(example_inputs[1]))
        spare = tracing.copy_of(example)
        # A method's result takes its object as an argument.
        owner = (door.plain.__self__,) if inspect.ismethod(door.plain) else ()
        plain = door.plain.__func__ if inspect.ismethod(door.plain) else door.plain
        assert plain is not None
        with self._hub.at_work(door.site, "aot_compile"):
            if self._hub.compiles:
                graphs.count_graph(is_dynamos=False)
                # A function that was compiled while a suite was imported is only a stand-in so far.
                compiled: Any = door.compile_late() if door.compile_late else None
                result = (real or compiled.aot_compile)(example_inputs)
            else:
                result = _Uncompiled(plain)
        own = self._observe(self._hub.door(door.site, plain, plain=plain, is_ahead=True), result)
        self._hub.last_calls.append(lambda: own.calls or result(*owner, *spare.args, **spare.kwargs))
        return result

    def _observe(self, door: Door, result: Any) -> Door:
        kind = type(result)
        call = self._hub.through(door, functools.partial(kind.__call__, result))

        def save(function: Any, path: str, *more: Any, **options: Any) -> Any:
            with self._hub.at_work(door.site, "save"):
                saved = kind.save_compiled_function(function, path, *more, **options)
            self._saved[digest_of(path)] = door
            return saved

        members = {"__call__": staticmethod(call), "save_compiled_function": save}
        result.__class__ = type(kind.__name__, (kind,), members)
        return door

    def _load(self, original: Function, file: Any, *more: Any, **options: Any) -> Any:
        saved = None if self._hub.passes_by() else self._saved.get(digest_of(file))
        if saved is None or saved.plain is None:
            return original(file, *more, **options)
        with self._hub.at_work(saved.site, "load"):
            result = original(file, *more, **options) if self._hub.compiles else _Uncompiled(saved.plain)
        self._observe(self._hub.door(saved.site, saved.plain, plain=saved.plain, is_ahead=True), result)
        return result

    def _export_joint(self, original: Function, *args: Any, **options: Any) -> Any:
        """It runs in every mode, since scripts read and edit the graph."""
        where = None if self._hub.passes_by() else users_line()
        if where is None:
            return original(*args, **options)
        given = inspect.signature(original).bind(*args, **options).arguments
        module, example = (
            given.pop("mod"),
            Arguments(tuple(given.pop("args")), given.pop("kwargs", None) or {}),
        )
        stack, module, spare = given.pop("stack"), real_of(module), tracing.spare_copy(example)
        joint = _Joint(Site(where, name_of(module), step="joint"), module)
        self._hub.used[joint.site] = None

        def export(stack: Any, example: Arguments) -> Any:
            with self._hub.at_work(joint.site, "export"):
                draws = generators.save(self._watch.setting.job.device)
                exported = original(stack, module, example.args, example.kwargs, **given)
                generators.restore(draws, self._watch.setting.job.device)
            self._joints[id(exported)] = joint, exported
            return exported

        def call_unused() -> None:
            if joint.is_called:
                return
            if spare is None:
                self._watch.record.unobserved.append(Unobserved("no example", joint.site))
                return
            # The script's own graph ended with its stack.
            with contextlib.ExitStack() as own_stack:
                compiled = pkgutil.resolve_name(torch_compat.JOINT_COMPILE)(export(own_stack, spare))
            weights = (tensor for _, tensor in torch_compat.registered_tensors(module))
            compiled(*weights, *spare.args, **spare.kwargs)

        self._hub.last_calls.append(call_unused)
        return export(stack, example)

    def _compile_joint(self, original: Function, jd: Any, **options: Any) -> Any:
        if self._hub.passes_by() or id(jd) not in self._joints:
            return original(jd, **options)
        joint = self._joints[id(jd)][0]
        names = [*jd.params_spec, *jd.buffers_spec]

        def plain(*args: Any, **kwargs: Any) -> Any:
            weights = dict(zip(names, args))
            return torch.func.functional_call(joint.module, weights, args[len(names) :], kwargs)

        with self._hub.at_work(joint.site, "compile"):
            compiled = original(jd, **options) if self._hub.compiles else plain
        door = self._hub.door(joint.site, plain, plain=plain)
        observed = self._hub.through(door, compiled)

        def call(*args: Any, **kwargs: Any) -> Any:
            joint.is_called = True
            return observed(*args, **kwargs)

        return call
