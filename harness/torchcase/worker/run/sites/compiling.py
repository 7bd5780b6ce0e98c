"""Hooks the sites that compile: `torch.compile`, `Module.compile`, `optimize` and compiled autograd."""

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
from .registry import Function, SiteRegistry, TrackedProgram, backend_name, calling_user_line, name_of

_DEFAULT_BACKEND = "inductor"


def install(sites: SiteRegistry) -> None:
    hooks: dict[str, Function] = {
        "compile": _compile,
        "set_stance": _set_stance,
        "optimize": _optimize,
        "compiled_autograd": _enable_compiled_autograd,
    }
    for kind, hook in hooks.items():
        sites.compile_patches.hook_entry_points(kind, functools.partial(hook, sites))


def _enable_compiled_autograd(
    sites: SiteRegistry, original: Function, compiler_fn: Any, *more: Any, **keywords: Any
) -> Any:
    where, recipe = calling_user_line(), sites.recipe
    if where is None or recipe is None:
        return original(compiler_fn, *more, **keywords)
    if not sites.compiles:
        return _compiling_backward(sites, where, contextlib.nullcontext())

    def compile_graph(graph: Any) -> Any:
        graphs.count_graph(is_dynamos=False)
        return torch.compile(graph, backend=recipe.backend) if recipe.backend else compiler_fn(graph)

    return _compiling_backward(sites, where, original(compile_graph, *more, **keywords))


@contextlib.contextmanager
def _compiling_backward(sites: SiteRegistry, where: str, context: Any) -> Iterator[None]:
    site = Site(where, "the backward pass", backend="compiled_autograd")
    _note_use(sites, site)
    # Export has no backward pass to compile.
    programs = [] if sites.recipe and sites.recipe.traces else [sites.track(site, torch.autograd.backward)]
    sites.compiled_autograd += programs
    try:
        with context:
            yield
    finally:
        del sites.compiled_autograd[len(sites.compiled_autograd) - len(programs) :]


def _set_stance(sites: SiteRegistry, original: Function, *args: Any, **keywords: Any) -> Any:
    if sites.recipe and sites.recipe.backend and keywords.get("force_backend"):
        keywords["force_backend"] = sites.recipe.backend
    return original(*args, **keywords)


def keywords_for(recipe: Recipe, written: dict[str, Any]) -> dict[str, Any]:
    """Returns the keywords that a site wrote, with the mode's backend and options in the place of its own."""
    if not recipe.backend:
        return written
    modes.require_backend(recipe)
    kept = {name: value for name, value in written.items() if name not in recipe.rejected_keywords}
    return {**kept, **recipe.keywords, "backend": recipe.backend}


def _compile(sites: SiteRegistry, original: Function, model: Any = None, *more: Any, **keywords: Any) -> Any:
    where = calling_user_line()
    if where is None or more:
        return original(model, *more, **keywords)
    if keywords.get("backend") is None and torch_compat.default_backend() != _DEFAULT_BACKEND:
        keywords["backend"] = torch_compat.default_backend()

    def decorate(program: Any) -> Any:
        return _compile_at_site(
            sites,
            where,
            keywords,
            program,
            lambda one, recipe: original(one, **keywords_for(recipe, keywords)),
        )

    return decorate if model is None else decorate(model)


def _optimize(
    sites: SiteRegistry, original: Function, backend: Any = _DEFAULT_BACKEND, *more: Any, **keywords: Any
) -> Any:
    where = calling_user_line()
    if where is None:
        return original(backend, *more, **keywords)

    def decorate(program: Any) -> Any:
        def build(one: Any, recipe: Recipe) -> Any:
            return original(keywords_for(recipe, {"backend": backend})["backend"], *more, **keywords)(one)

        return _compile_at_site(sites, where, {"backend": backend}, program, build)

    return decorate


def _compile_at_site(
    sites: SiteRegistry,
    where: str,
    written: dict[str, Any],
    program: Any,
    build: Callable[[Any, Recipe], Any],
) -> Any:
    """Returns what the user's code gets for a program. `build` really compiles it, under a recipe.

    While a suite is collected, the mode is not known yet, so compiling waits for the first call.
    """
    source = torch_compat.owner_of_call(program)
    site = _site(where, source, written)
    if callable(backend := written.get("backend")):
        sites.backends[id(backend)] = backend

    def compiled(one: Any = program) -> Any:
        assert sites.recipe is not None
        sites.used[site] = None
        with sites.step(site, "compile"):
            return build(one, sites.recipe)

    if sites.recipe is None:
        tracked = sites.track(
            site, source, uncompiled=program, compile_lazily=functools.cache(compiled), compile_copy=compiled
        )
        return _with_methods_hooked(sites, tracked, wrappers.wrap_eager(sites, tracked, program))
    if sites.is_inside:
        # The mode's backend does not apply: the caller may be the user's own backend, compiling a graph.
        return build(program, Recipe()) if sites.compiles else program
    if sites.compiles:
        result = compiled()
    else:
        result = program
        _note_use(sites, site)
    if sites.observer is None:
        return result
    tracked = sites.track(site, source, uncompiled=program)
    # With `disable`, torch.compile returns the program itself, which must stay as it is.
    wrap = wrappers.wrap_eager if result is program else wrappers.wrap_compiled
    return _with_methods_hooked(sites, tracked, wrap(sites, tracked, result))


def _note_use(sites: SiteRegistry, site: Site) -> None:
    """Tells the registry and its observer of a site that has nothing to compile now."""
    sites.used[site] = None
    with sites.step(site, "compile"):
        pass


def _with_methods_hooked(sites: SiteRegistry, tracked: TrackedProgram, result: Any) -> Any:
    if isinstance(result, torch.nn.Module):
        module_copies.track_copies(sites, tracked, result)
    else:
        sites.on_compiled_function(tracked, result)
    return result


def _site(where: str, source: Any, written: dict[str, Any]) -> Site:
    backend = written.get("backend") or _DEFAULT_BACKEND
    options = written.get("options")
    is_in_mode = written.get("mode") in ("reduce-overhead", "max-autotune")
    is_in_options = isinstance(options, dict) and bool(options.get("triton.cudagraphs"))
    return Site(
        where,
        name_of(source),
        backend=backend_name(backend),
        asks_for_cuda_graphs=backend == "cudagraphs" or is_in_mode or is_in_options,
        keywords=json.dumps({key: value for key, value in written.items() if _fits_header(key, value)}),
    )


def _fits_header(key: str, value: Any) -> bool:
    values = value.values() if isinstance(value, dict) else [value]
    return key != "backend" and all(isinstance(one, (bool, int, float, str)) for one in values)
