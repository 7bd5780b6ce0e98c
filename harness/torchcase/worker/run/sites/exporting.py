"""Hooks the sites that export, and each step that a script then takes: `module()`, `save`, `load` and so on.

In `as_written`, each step is torch's own, and we only note which export its result came from. In every other
mode, an `ExportPlaceholder` takes the result's place, and calls go to the source program.
"""

from __future__ import annotations

import functools
import tempfile
import types
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ... import torch_compat
from ...protocol.calls import Site
from ...protocol.scripts import ExportRecord, Unobserved
from ...protocol.tracing import ModuleNames, Tracing
from ...record import generators, global_flags, graphs
from ...record.arguments import Arguments
from ...record.modules import module_tensors, naming
from .. import export_tracing, state
from ..export_effects import recording_effects
from ..program import Program
from . import onnx_models, wrappers
from .export_placeholder import ExportPlaceholder, detached_copy, digest_of, real_of, write_placeholder_file
from .registry import Function, SiteRegistry, TrackedProgram, calling_user_line, name_of


@dataclass(eq=False)
class _ExportCall:
    """One call of export."""

    site: Site
    example: Arguments | None
    flags: dict[str, str]
    # Reads the outer values that export has baked in, and what they were.
    read_baked: Callable[[], object]
    baked: object = None
    programs: list[TrackedProgram] = field(default_factory=list)
    # Returns the last thing that the script made of it, ready to call.
    latest: Any = None


@dataclass(frozen=True)
class _Product:
    """Something that was made from an export: an exported program, a module or a file."""

    origin: _ExportCall
    site: Site
    # As written, the user's own program. In eager, a copy that later changes to it do not reach.
    source: Any
    # The names in the source module, if the result should keep them.
    source_naming: ModuleNames | None = None
    # Whether eager's copy shares the program's tensors.
    shares: bool = True

    def after(self, step: str) -> _Product:
        return replace(self, site=replace(self.site, step=step or self.site.step))


class ExportHooks:
    def __init__(self, sites: SiteRegistry) -> None:
        self._sites = sites
        # Exported programs by their ids, and files by their contents.
        self._products: dict[object, tuple[_Product, Any]] = {}
        self._onnx_sites = onnx_models.OnnxHooks(sites)
        hooks: dict[str, Function] = {
            "export": self._export,
            "export_to_graph": self._export_graph,
            "export_to_file": self._export_file,
            "module": self._if_seen(self._module),
            "call": self._if_seen(self._call),
            "decompositions": self._if_seen(self._decompose),
            "unflatten": self._if_seen(self._unflatten),
            "save": self._if_seen(functools.partial(self._save, "save")),
            "aoti": self._if_seen(functools.partial(self._save, "aoti")),
            "load": lambda where, *args, **kwargs: self._load(*args, **kwargs),
            "onnx": self._onnx,
            "explain": self._explain,
        }
        for kind, hook in hooks.items():
            sites.patches.hook_entry_points(kind, functools.partial(self._if_a_site, hook))

    def _call_unused(self, origin: _ExportCall) -> None:
        """Calls a program that was exported and never called, on its own example."""
        if not origin.latest or any(tracked.calls or tracked.was_nested for tracked in origin.programs):
            return
        with torch.set_grad_enabled(origin.flags["grad mode"] == "True"):
            if origin.example is None:
                self._sites.script.record.unobserved.append(Unobserved("no example", origin.site))
            elif global_flags.read() != origin.flags or origin.read_baked() != origin.baked:
                self._sites.script.record.unobserved.append(Unobserved("changed", origin.site))
            else:
                origin.latest()(*origin.example.args, **origin.example.kwargs)

    def _if_a_site(self, hook: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
        where = None if self._sites.should_pass_through() else calling_user_line()
        if where is None:
            return original(*map(real_of, args), **kwargs)
        return hook(where, original, *args, **kwargs)

    def _if_seen(self, step: Function) -> Function:
        """Makes a hook that calls `step` only for an exported program that we saw being made."""

        def hook(where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
            # The program is the first parameter, and may be given by name.
            args = args or tuple(kwargs.pop(key) for key in list(kwargs) if id(kwargs[key]) in self._products)
            is_seen = args and id(args[0]) in self._products
            return step(original, *args, **kwargs) if is_seen else original(*args, **kwargs)

        return hook

    def _export(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(("mod", "args", "kwargs"), args)), **kwargs}
        example = given.get("args", ())
        arguments = Arguments(example, given.get("kwargs") or {}) if isinstance(example, tuple) else None

        def export(program: Any) -> Any:
            if args:
                return original(program, *args[1:], **kwargs)
            return original(**{**kwargs, "mod" if "mod" in kwargs else "f": program})

        product, make = self._start_export(where, given.get("mod", given.get("f")), arguments, export)
        return self._exported_program(product, make)

    def _export_graph(self, where: str, original: Function, program: Any, *more: Any, **options: Any) -> Any:
        """Hooks Dynamo's own export, which takes the example in a second call, or formerly at once."""

        def inner(*args: Any, **kwargs: Any) -> Any:
            export = lambda source: original(source, **options)(*args, **kwargs)  # noqa: E731
            product, make = self._start_export(where, program, Arguments(args, kwargs), export)
            result = functools.cache(make)
            graph = self._tracked_callable(replace(product, source_naming=None), lambda: result()[0])
            product.origin.latest = lambda: graph
            return torch_compat.export_result(graph, result()[1] if self._sites.compiles else None)

        return inner(*more) if more else inner

    def _export_file(self, where: str, original: Function, program: Any, *more: Any, **options: Any) -> Any:
        """Hooks the first form of AOTInductor, which exports and compiles at once."""
        product, make = self._start_export(where, program, None, lambda one: original(one, *more, **options))
        product.origin.latest = make
        return self._saved_to_file(product, "aoti", None, make)

    def _start_export(
        self, where: str, program: Any, example: Arguments | None, export: Callable[[Any], Any]
    ) -> tuple[_Product, Callable[[], Any]]:
        """Exports the program, or in eager puts that off. Returns the product and its getter."""
        site, script = Site(where, name_of(program), step="export"), self._sites.script
        self._sites.used[site] = None
        with self._sites.step(site, "export"):
            traced = Program(script.namespace, torch_compat.unwrapped(program))

            def read_baked() -> object:
                return script.context.recorder.snapshot(state.contents(state.outer_values(traced))[1])

            origin = _ExportCall(site, export_tracing.copy_if_real(example), global_flags.read(), read_baked)
            self._sites.final_calls.append(functools.partial(self._call_unused, origin))
            if not self._sites.compiles:
                origin.baked = read_baked()
                source, to_trace = detached_copy(program, shares=True), detached_copy(program, shares=True)
                return _Product(origin, site, source), lambda: self._on_demand(lambda: export(to_trace))
            is_module = isinstance(program, torch.nn.Module)
            names, attributes = (naming(program), module_tensors(program)) if is_module else (None, {})
            with recording_effects(script.context, traced) as effects:
                result = export(program)
            origin.baked = read_baked()
            if is_module and isinstance(result, torch.export.ExportedProgram):
                effects.constants = export_tracing.exported_constants(traced.model, attributes, result)
            script.record.exports.append(ExportRecord(site, effects))
        return _Product(origin, site, program, names), lambda: result

    def _exported_program(self, product: _Product, make: Callable[[], Any]) -> Any:
        program = make() if self._sites.compiles else ExportPlaceholder(make)
        module = functools.partial(self._module, _method("module"), program)
        if not self._sites.compiles:
            decompose = functools.partial(self._decompose, _method("run_decompositions"), program)
            vars(program).update(module=module, run_decompositions=decompose)
        self._products[id(program)] = product, program
        product.origin.latest = module
        return program

    def _step(
        self, stage: str, original: Function, program: Any, args: Any, kwargs: Any
    ) -> tuple[_Product, Callable[[], Any]]:
        """Takes one step from an exported program: now, or in eager only if its result is asked for."""
        product = self._products[id(program)][0].after(stage)
        if not self._sites.compiles:
            return product, lambda: self._on_demand(lambda: original(real_of(program), *args, **kwargs))
        with self._sites.step(product.site, product.site.step):
            result = original(program, *args, **kwargs)
        return product, lambda: result

    def _module(self, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        return self._tracked_callable(*self._step("", original, program, args, kwargs))

    def _call(self, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        """Hooks a call of the exported program itself, which works up to torch 2.2."""
        product = replace(self._products[id(program)][0], source_naming=None)
        return self._tracked_callable(product, lambda: types.MethodType(original, program))(*args, **kwargs)

    def _decompose(self, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        return self._exported_program(*self._step("decompositions", original, program, args, kwargs))

    def _unflatten(self, original: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
        product, make = self._step("unflatten", original, module, args, kwargs)
        result = self._tracked_callable(self._with_own_weights(product), make)
        product.origin.latest = lambda: result
        return result

    def _with_own_weights(self, product: _Product) -> _Product:
        """Returns the product after a step whose result no longer shares the source's weights."""
        source = product.source if self._sites.compiles else detached_copy(product.source, shares=False)
        return replace(product, source=source, shares=False)

    def _tracked_callable(self, product: _Product, make: Callable[[], Any]) -> Any:
        """Returns the product as something to call, with its calls observed."""
        tracked = self._sites.track(product.site, product.source, uncompiled=product.source)
        product.origin.programs.append(tracked)
        if not self._sites.compiles:
            real = functools.cache(make)
            return wrappers.wrap_eager(
                self._sites, tracked, product.source, lambda name: getattr(real(), name)
            )
        result, tracked.read_state = make(), dict
        if isinstance(result, torch.nn.Module):
            self._note_module(product, tracked, result)
        return wrappers.wrap_compiled(self._sites, tracked, result)

    def _note_module(self, product: _Product, tracked: TrackedProgram, module: torch.nn.Module) -> None:
        """Has an exported module's own weights and names compared with those of its source."""
        tracked.read_state = lambda: state.prefixed(state.MODEL, module_tensors(module))
        self._sites.state_readers[id(module)] = tracked.read_state
        if isinstance(product.source, torch.nn.Module):
            own, theirs = _tensor_ids(product.source), _tensor_ids(module)
            # Releases differ in whether the result shares the source's weights, and nothing promises either.
            self._sites.script.compares_tensors &= not theirs or bool(own & theirs) == product.shares
        if product.source_naming:
            names = Tracing(source_naming=product.source_naming, final_naming=naming(module))
            self._sites.script.record.exports.append(ExportRecord(tracked.site, names))

    def _save(self, stage: str, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        product, make = self._step(stage, original, program, args, kwargs)
        file = kwargs.get("package_path") if stage == "aoti" else next(iter(args), kwargs.get("f"))
        path = self._saved_to_file(product, stage, file, make)
        if stage != "aoti":
            return None
        product.origin.latest = functools.partial(self._load, torch_compat.package_loader(), path)
        return path

    def _saved_to_file(self, product: _Product, stage: str, file: Any, make: Callable[[], Any]) -> Any:
        product = self._with_own_weights(product.after(stage))
        if self._sites.compiles:
            file = make() or file
        else:
            folder = self._sites.script.context.progress.folder
            file = file or Path(tempfile.mkdtemp(dir=folder), "program").as_posix()
            write_placeholder_file(file, f"program {len(self._products)}".encode())
        self._products[digest_of(file)] = product, None
        return file

    def _load(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        digest = digest_of(next(iter((*args, *kwargs.values())), None))
        if digest is None or digest not in self._products:
            return original(*args, **kwargs)
        saved = self._products[digest][0]
        is_package = saved.site.step == "aoti"
        product = self._with_own_weights(saved.after("aoti" if is_package else "load"))
        if self._sites.compiles:
            with self._sites.step(product.site, "load"):
                result = original(*args, **kwargs)
            make = lambda: result  # noqa: E731
        else:
            make = functools.partial(original, *args, **kwargs)
        return self._tracked_callable(product, make) if is_package else self._exported_program(product, make)

    def _onnx(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Exports to ONNX. It does so in every mode, since the script may go on to load the file."""
        given = {**dict(zip(("model", "args", "f"), args)), **kwargs}
        program = given.get("model")
        example: Arguments | None = onnx_models.example_of(given)
        if id(program) in self._products:
            product = self._products[id(program)][0]
            program, example = product.source, example if given.get("args") else product.origin.example
            # The ONNX model takes its place.
            product.origin.latest = None
        program = torch_compat.unwrapped(program)
        site = Site(where, name_of(program), step="onnx")
        self._sites.used[site] = None
        with self._sites.step(site, "onnx"):
            copy = export_tracing.copy_if_real(example)
            result = original(*map(real_of, args), **kwargs)
        self._onnx_sites.add(site, onnx_models.OnnxExport(program, copy, given, result))
        return result

    def _explain(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        """Runs `explain` in every mode. It returns no output, so it counts only if it raises."""
        site = Site(where, name_of(args[0]) if args else "", backend="eager")
        self._sites.used[site] = None
        with self._sites.step(site, "call"):
            graphs.count_graph(is_dynamos=False)
            result = original(*map(real_of, args), **kwargs)
        return functools.partial(self._explain, where, result) if hasattr(result, "__code__") else result

    def _on_demand(self, make: Callable[[], Any]) -> Any:
        """Makes the real export in eager, for a script that reads it. An exception is still a site's."""
        device = self._sites.script.context.job.device
        with self._sites.step(Site("", step="export"), "export"), generators.preserved(device):
            return make()


def _tensor_ids(module: torch.nn.Module) -> set[int]:
    return {id(tensor) for _, tensor in torch_compat.registered_tensors(module)}


def _method(name: str) -> Function:
    return lambda program, *args, **kwargs: getattr(program, name)(*args, **kwargs)
