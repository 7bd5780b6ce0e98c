"""The sites that compile: `torch.compile`, `Module.compile`, Dynamo's `optimize` and compiled autograd."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ... import torch_compat
from ...protocol.calls import Site
from ...protocol.recipe import Recipe
from ...record import graphs
from .. import modes
from . import module_copies, wrappers
from .registry import Function, SiteRegistry, TrackedProgram, backend_name, name_of, users_line

_DEFAULT_BACKEND = "inductor"


def install(registry: SiteRegistry) -> None:
    hooks: dict[str, Function] = {"compile": _compile, "set_stance": _set_stance}
    for path in torch_compat.COMPILE_ENTRIES:
        registry.compile_patches.hook(
            path, functools.partial(hooks.get(path.partition(":")[2], _optimize), registry)
        )
    for path in torch_compat.COMPILED_AUTOGRAD_ENTRIES:
        registry.compile_patches.hook(path, functools.partial(_enable_compiled_autograd, registry))


def _enable_compiled_autograd(
    registry: SiteRegistry, original: Function, compiler_fn: Any, *more: Any, **keywords: Any
) -> Any:
    where, recipe = users_line(), registry.recipe
    if where is None or recipe is None:
        return original(compiler_fn, *more, **keywords)
    if not registry.compiles:
        return _compiling_backward(registry, where, contextlib.nullcontext())

    def compile_graph(graph: Any) -> Any:
        graphs.count_graph(is_dynamos=False)
        return torch.compile(graph, backend=recipe.backend) if recipe.backend else compiler_fn(graph)

    return _compiling_backward(registry, where, original(compile_graph, *more, **keywords))


@contextlib.contextmanager
def _compiling_backward(registry: SiteRegistry, where: str, context: Any) -> Iterator[None]:
    site = Site(where, "the backward pass", backend="compiled_autograd")
    registry.used_sites[site] = None
    with registry.site_step(site, "compile"):
        pass
    # Export has no backward pass to compile.
    programs = (
        [] if registry.recipe and registry.recipe.traces else [registry.track(site, torch.autograd.backward)]
    )
    registry.compiled_autograd += programs
    try:
        with context:
            yield
    finally:
        del registry.compiled_autograd[len(registry.compiled_autograd) - len(programs) :]


def _set_stance(registry: SiteRegistry, original: Function, *args: Any, **keywords: Any) -> Any:
    if registry.recipe and registry.recipe.backend and keywords.get("force_backend"):
        keywords["force_backend"] = registry.recipe.backend
    return original(*args, **keywords)


def keywords_for(recipe: Recipe, written: dict[str, Any]) -> dict[str, Any]:
    if not recipe.backend:
        return written
    modes.require_backend(recipe)
    kept = {name: value for name, value in written.items() if name not in recipe.rejected_keywords}
    return {**kept, **recipe.keywords, "backend": recipe.backend}


def _compile(
    registry: SiteRegistry, original: Function, model: Any = None, *more: Any, **keywords: Any
) -> Any:
    where = users_line()
    if where is None or more:
        return original(model, *more, **keywords)

    def decorate(program: Any) -> Any:
        return _hand_over(
            registry,
            where,
            keywords,
            program,
            lambda one, recipe: original(one, **keywords_for(recipe, keywords)),
        )

    return decorate if model is None else decorate(model)


def _optimize(
    registry: SiteRegistry, original: Function, backend: Any = _DEFAULT_BACKEND, *more: Any, **keywords: Any
) -> Any:
    where = users_line()
    if where is None:
        return original(backend, *more, **keywords)

    def decorate(program: Any) -> Any:
        def build(one: Any, recipe: Recipe) -> Any:
            return original(keywords_for(recipe, {"backend": backend})["backend"], *more, **keywords)(one)

        return _hand_over(registry, where, {"backend": backend}, program, build)

    return decorate


def _hand_over(
    registry: SiteRegistry,
    where: str,
    written: dict[str, Any],
    program: Any,
    build: Callable[[Any, Recipe], Any],
) -> Any:
    source = torch_compat.owner_of_call(program)
    site = _site(where, source, written)
    if callable(backend := written.get("backend")):
        registry.backends[id(backend)] = backend

    def compiled(one: Any = program) -> Any:
        assert registry.recipe is not None
        registry.used_sites[site] = None
        with registry.site_step(site, "compile"):
            return build(one, registry.recipe)

    if registry.recipe is None:
        tracked = registry.track(
            site, source, uncompiled=program, compile_lazily=functools.cache(compiled), compile_copy=compiled
        )
        return _finished(registry, tracked, wrappers.wrap_eager(registry, tracked, program))
    if registry.is_inside:
        # No backend of the mode's here: this may be a backend of the user's at work.
        return build(program, Recipe()) if registry.compiles else program
    if registry.compiles:
        result = compiled()
        if registry.observer is None:
            return result
        # With `disable`, it is the program itself, which must stay as it is.
        if result is not program or isinstance(program, type):
            tracked = registry.track(site, source, uncompiled=program)
            return _finished(registry, tracked, wrappers.wrap_compiled(registry, tracked, result))
    else:
        registry.used_sites[site] = None
        with registry.site_step(site, "compile"):
            pass
    if registry.observer is None:
        return program
    tracked = registry.track(site, source, uncompiled=program)
    return _finished(registry, tracked, wrappers.wrap_eager(registry, tracked, program))


def _finished(registry: SiteRegistry, tracked: TrackedProgram, result: Any) -> Any:
    if isinstance(result, torch.nn.Module):
        module_copies.follow(registry, tracked, result)
    else:
        registry.on_compiled_function(tracked, result)
    return result


def _site(where: str, source: Any, written: dict[str, Any]) -> Site:
    backend = written.get("backend") or _DEFAULT_BACKEND
    options = written.get("options")
    return Site(
        where,
        name_of(source),
        backend=backend_name(backend),
        asks_for_cuda_graphs=backend == "cudagraphs"
        or written.get("mode") in ("reduce-overhead", "max-autotune")
        or bool(isinstance(options, dict) and options.get("triton.cudagraphs")),
        keywords=json.dumps({key: value for key, value in written.items() if _fits_header(key, value)}),
    )


def _fits_header(key: str, value: Any) -> bool:
    values = value.values() if isinstance(value, dict) else [value]
    return key != "backend" and all(isinstance(one, (bool, int, float, str)) for one in values)
