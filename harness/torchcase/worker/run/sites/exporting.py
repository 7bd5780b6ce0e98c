"""The sites that export, and all that a script then does with the result.

As written, each step is torch's own, and we only note what its result came from. In eager, an `Unexported`
takes the result's place.
"""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ... import torch_compat
from ...protocol.calls import Site
from ...protocol.scripts import ExportRecord, Unobserved
from ...protocol.tracing import Tracing
from ...record import generators, global_flags, graphs
from ...record.arguments import Arguments
from ...record.modules import module_tensors, naming
from .. import export_tracing, fake_tensors, state
from ..observer.script_observer import ScriptObserver
from ..program import Program
from . import onnx_models, wrappers
from .export_placeholder import ExportPlaceholder, detached_copy, digest_of, real_of, write_placeholder_file
from .registry import Function, SiteRegistry, TrackedProgram, name_of, users_line


@dataclass(eq=False)
class _ExportCall:
    """One call of export."""

    site: Site
    example: Arguments | None
    switches: dict[str, str]
    # Reads the outer values that export has baked in, and what they were.
    read_baked: Callable[[], object] = dict
    baked: object = None
    programs: list[TrackedProgram] = field(default_factory=list)
    latest: Any = None


@dataclass(frozen=True)
class _Product:
    origin: _ExportCall
    site: Site
    # As written, the user's own program. In eager, a copy that later changes to it do not reach.
    source: Any
    traced: Tracing
    # Whether eager's copy shares the program's tensors.
    shares: bool = True


class ExportHooks:
    def __init__(self, registry: SiteRegistry) -> None:
        self._registry = registry
        # Exported programs by their ids, and files by their contents.
        self._products: dict[object, tuple[_Product, Any]] = {}
        self._onnx_sites = onnx_models.OnnxHooks(registry)
        hooks: dict[str, Function] = {
            "export": self._export,
            "export to a graph": self._export_graph,
            "export to a file": self._export_file,
            "module": self._module,
            "call": self._call,
            "decompositions": self._decompose,
            "unflatten": self._unflatten,
            "save": functools.partial(self._save, "save"),
            "aoti": functools.partial(self._save, "aoti"),
            "load": self._load,
            "onnx": self._onnx,
            "explain": self._explain,
        }
        for kind, paths in torch_compat.EXPORT_ENTRIES.items():
            for path in paths:
                registry.patches.hook(path, functools.partial(self._if_a_site, hooks[kind]))

    def _call_unused(self, origin: _ExportCall) -> None:
        """A program that was exported and never called is tried on its own example."""
        if not origin.latest or any(tracked.calls or tracked.was_nested for tracked in origin.programs):
            return
        with torch.set_grad_enabled(origin.switches["grad mode"] == "True"):
            if origin.example is None:
                self._observer.record.unobserved.append(Unobserved("no example", origin.site))
            elif global_flags.read() != origin.switches or origin.read_baked() != origin.baked:
                self._observer.record.unobserved.append(Unobserved("changed", origin.site))
            else:
                origin.latest()(*origin.example.args, **origin.example.kwargs)

    @property
    def _observer(self) -> ScriptObserver:
        assert isinstance(self._registry.observer, ScriptObserver)
        return self._registry.observer

    def _if_a_site(self, hook: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
        where = None if self._registry.should_pass_through() else users_line()
        if where is None:
            return original(*map(real_of, args), **kwargs)
        return hook(where, original, *args, **kwargs)

    def _export(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(("mod", "args", "kwargs"), args)), **kwargs}
        example = given.get("args", ())
        arguments = Arguments(example, given.get("kwargs") or {}) if isinstance(example, tuple) else None

        def export(program: Any) -> Any:
            if args:
                return original(program, *args[1:], **kwargs)
            return original(**{**kwargs, "mod" if "mod" in kwargs else "f": program})

        product, make = self._begin(where, given.get("mod", given.get("f")), arguments, export)
        return self._program(product, make)

    def _export_graph(self, where: str, original: Function, program: Any, *more: Any, **options: Any) -> Any:
        """Dynamo's own export. It takes the example in a second call, or in its older form at once."""

        def inner(*args: Any, **kwargs: Any) -> Any:
            export = lambda source: original(source, **options)(*args, **kwargs)  # noqa: E731
            product, make = self._begin(where, program, Arguments(args, kwargs), export)
            result = functools.cache(make)
            graph = self._callable(replace(product, traced=Tracing()), lambda: result()[0])
            product.origin.latest = lambda: graph
            return torch_compat.export_result(graph, result()[1] if self._registry.compiles else None)

        return inner(*more) if more else inner

    def _export_file(self, where: str, original: Function, program: Any, *more: Any, **options: Any) -> Any:
        """The first form of AOTInductor, which exports and compiles at once."""
        product, make = self._begin(where, program, None, lambda source: original(source, *more, **options))
        product.origin.latest = make
        return self._filed(product, "aoti", None, make)

    def _begin(
        self, where: str, program: Any, example: Arguments | None, export: Callable[[Any], Any]
    ) -> tuple[_Product, Callable[[], Any]]:
        site, observer = Site(where, name_of(program), step="export"), self._observer
        self._registry.used_sites[site] = None
        with self._registry.site_step(site, "export"):
            recorder, device = observer.context.recorder, observer.context.job.device
            traced = Program(observer.namespace, torch_compat.unwrapped(program))
            origin = _ExportCall(site, export_tracing.copy_if_real(example), global_flags.read())
            origin.read_baked = lambda: recorder.snapshot(state.contents(state.outer_values(traced))[1])
            self._registry.final_calls.append(functools.partial(self._call_unused, origin))
            if not self._registry.compiles:
                origin.baked = origin.read_baked()
                source, to_trace = detached_copy(program, shares=True), detached_copy(program, shares=True)
                return _Product(origin, site, source, Tracing()), lambda: self._unseen(
                    lambda: export(to_trace)
                )
            before, draws = recorder.snapshot(_tensors_of(traced)), generators.save(device)
            is_module = isinstance(program, torch.nn.Module)
            names, attributes = (naming(program), module_tensors(program)) if is_module else (None, {})
            fakes = fake_tensors.fake_tensors(traced)
            result = export(program)
            origin.baked = origin.read_baked()
            # Eager has not run the program here.
            generators.restore(draws, device)
            is_named = is_module and isinstance(result, torch.export.ExportedProgram)
            found = Tracing(
                leaks=fake_tensors.new_leaks(fakes, traced),
                source_before=before,
                source_after=recorder.snapshot(_tensors_of(traced)),
                constants=export_tracing.exported_constants(traced.model, attributes, result)
                if is_named
                else (),
            )
            observer.record.exports.append(ExportRecord(site, found))
        return _Product(origin, site, program, Tracing(source_naming=names)), lambda: result

    def _program(self, product: _Product, make: Callable[[], Any]) -> Any:
        if self._registry.compiles:
            program = make()
        else:
            members = {
                "module": lambda *args, **kwargs: self._module(
                    "", _method("module"), program, *args, **kwargs
                ),
                "run_decompositions": lambda *args, **kwargs: self._decompose(
                    "", _method("run_decompositions"), program, *args, **kwargs
                ),
            }
            program = ExportPlaceholder(make, members)
        self._products[id(program)] = product, program
        product.origin.latest = lambda: self._module("", _method("module"), program)
        return program

    def _step(
        self, stage: str, original: Function, program: Any, args: Any, kwargs: Any
    ) -> tuple[_Product, Callable[[], Any]]:
        """As written it runs now, and in eager only if its result is asked for."""
        product = self._products[id(program)][0]
        product = replace(product, site=replace(product.site, step=stage or product.site.step))
        if not self._registry.compiles:
            return product, lambda: self._unseen(lambda: original(real_of(program), *args, **kwargs))
        with self._registry.site_step(product.site, product.site.step):
            result = original(program, *args, **kwargs)
        return product, lambda: result

    def _module(self, where: str, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        if id(program) not in self._products:
            return original(program, *args, **kwargs)
        return self._callable(*self._step("", original, program, args, kwargs))

    def _call(self, where: str, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        """Up to torch 2.2, the exported program itself can be called."""
        if id(program) not in self._products:
            return original(program, *args, **kwargs)
        product = replace(self._products[id(program)][0], traced=Tracing())
        return self._callable(product, lambda: lambda *a, **k: original(program, *a, **k))(*args, **kwargs)

    def _decompose(self, where: str, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        if id(program) not in self._products:
            return original(program, *args, **kwargs)
        return self._program(*self._step("decompositions", original, program, args, kwargs))

    def _unflatten(self, where: str, original: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
        if id(module) not in self._products:
            return original(module, *args, **kwargs)
        product, make = self._step("unflatten", original, module, args, kwargs)
        product = self._apart(product)
        result = self._callable(product, make)
        product.origin.latest = lambda: result
        return result

    def _apart(self, product: _Product) -> _Product:
        """After a step whose result has weights of its own."""
        source = product.source if self._registry.compiles else detached_copy(product.source, shares=False)
        return replace(product, source=source, shares=False)

    def _callable(self, product: _Product, make: Callable[[], Any]) -> Any:
        tracked = self._registry.track(product.site, product.source, uncompiled=product.source)
        product.origin.programs.append(tracked)
        if not self._registry.compiles:
            real = functools.cache(make)
            return wrappers.wrap_eager(
                self._registry, tracked, product.source, lambda name: getattr(real(), name)
            )
        result = make()
        is_module = isinstance(result, torch.nn.Module)
        tracked.read_state = (
            (lambda: state.prefixed(state.MODEL, module_tensors(result))) if is_module else dict
        )
        if is_module:
            self._registry.state_readers[id(result)] = tracked.read_state
        if is_module and isinstance(product.source, torch.nn.Module):
            own, theirs = (
                {id(one) for _, one in torch_compat.registered_tensors(each)}
                for each in (product.source, result)
            )
            # Releases differ in this, and nothing promises either.
            self._observer.compares_tensors &= not theirs or bool(own & theirs) == product.shares
        if is_module and product.traced.source_naming:
            self._observer.record.exports.append(
                ExportRecord(tracked.site, replace(product.traced, final_naming=naming(result)))
            )
        return wrappers.wrap_compiled(self._registry, tracked, result)

    def _save(
        self, stage: str, where: str, original: Function, program: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if id(program) not in self._products:
            return original(program, *args, **kwargs)
        product, make = self._step(stage, original, program, args, kwargs)
        file = kwargs.get("package_path") if stage == "aoti" else next(iter(args), kwargs.get("f"))
        path = self._filed(product, stage, file, make)
        if stage != "aoti":
            return None
        product.origin.latest = functools.partial(self._load, "", torch_compat.package_loader(), path)
        return path

    def _filed(self, product: _Product, stage: str, file: Any, make: Callable[[], Any]) -> Any:
        product = replace(product, site=replace(product.site, step=stage))
        product = self._apart(product)
        if self._registry.compiles:
            file = make() or file
        else:
            file = (
                file
                or Path(tempfile.mkdtemp(dir=self._observer.context.progress.folder), "program").as_posix()
            )
            write_placeholder_file(file, f"program {len(self._products)}".encode())
        self._products[digest_of(file)] = product, None
        return file

    def _load(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        digest = digest_of(next(iter((*args, *kwargs.values())), None))
        if digest is None or digest not in self._products:
            return original(*args, **kwargs)
        saved = self._products[digest][0]
        is_package = saved.site.step == "aoti"
        product = self._apart(replace(saved, site=replace(saved.site, step="aoti" if is_package else "load")))
        if self._registry.compiles:
            with self._registry.site_step(product.site, "load"):
                result = original(*args, **kwargs)
            make = lambda: result  # noqa: E731
        else:
            make = functools.partial(original, *args, **kwargs)
        return self._callable(product, make) if is_package else self._program(product, make)

    def _onnx(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        """It runs in every mode, since the script may go on to load the file."""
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
        self._registry.used_sites[site] = None
        with self._registry.site_step(site, "onnx"):
            spare = export_tracing.copy_if_real(example)
            result = original(*map(real_of, args), **kwargs)
        self._onnx_sites.add(self._observer, site, onnx_models.OnnxExport(program, spare, given, result))
        return result

    def _explain(self, where: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        """It returns nothing of the program's, so it runs in every mode, and counts only if it raises."""
        site = Site(where, name_of(args[0]) if args else "", backend="eager")
        self._registry.used_sites[site] = None
        with self._registry.site_step(site, "call"):
            graphs.count_graph(is_dynamos=False)
            result = original(*map(real_of, args), **kwargs)
        return functools.partial(self._explain, where, result) if hasattr(result, "__code__") else result

    def _unseen(self, make: Callable[[], Any]) -> Any:
        """Really exports, in eager. If that raises, it is still a site's doing."""
        with self._registry.site_step(Site("", step="export"), "export"):
            device = self._observer.context.job.device
            draws = generators.save(device)
            result = make()
            generators.restore(draws, device)
            return result


def _method(name: str) -> Function:
    return lambda program, *args, **kwargs: getattr(program, name)(*args, **kwargs)


def _tensors_of(program: Program) -> dict[str, Any]:
    return state.program_state(program, state.outer_values(program))
