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
from . import copies, stand_ins
from .hub import Door, Function, Hub, backend_name, name_of, users_line

_DEFAULT_BACKEND = "inductor"


def install(hub: Hub) -> None:
    hooks: dict[str, Function] = {"compile": _compile, "set_stance": _set_stance}
    for path in torch_compat.COMPILE_ENTRIES:
        hub.compile_patches.hook(path, functools.partial(hooks.get(path.partition(":")[2], _optimize), hub))
    for path in torch_compat.COMPILED_AUTOGRAD_ENTRIES:
        hub.compile_patches.hook(path, functools.partial(_enable_compiled_autograd, hub))


def _enable_compiled_autograd(
    hub: Hub, original: Function, compiler_fn: Any, *more: Any, **keywords: Any
) -> Any:
    where, recipe = users_line(), hub.recipe
    if where is None or recipe is None:
        return original(compiler_fn, *more, **keywords)
    if not hub.compiles:
        return _compiling_backward(hub, where, contextlib.nullcontext())

    def compile_graph(graph: Any) -> Any:
        graphs.count_graph(is_dynamos=False)
        return torch.compile(graph, backend=recipe.backend) if recipe.backend else compiler_fn(graph)

    return _compiling_backward(hub, where, original(compile_graph, *more, **keywords))


@contextlib.contextmanager
def _compiling_backward(hub: Hub, where: str, context: Any) -> Iterator[None]:
    site = Site(where, "the backward pass", backend="compiled_autograd")
    hub.used[site] = None
    with hub.at_work(site, "compile"):
        pass
    # Export has no backward pass to compile.
    doors = [] if hub.recipe and hub.recipe.traces else [hub.door(site, torch.autograd.backward)]
    hub.autograd_doors += doors
    try:
        with context:
            yield
    finally:
        del hub.autograd_doors[len(hub.autograd_doors) - len(doors) :]


def _set_stance(hub: Hub, original: Function, *args: Any, **keywords: Any) -> Any:
    if hub.recipe and hub.recipe.backend and keywords.get("force_backend"):
        keywords["force_backend"] = hub.recipe.backend
    return original(*args, **keywords)


def keywords_for(recipe: Recipe, written: dict[str, Any]) -> dict[str, Any]:
    if not recipe.backend:
        return written
    modes.require_backend(recipe)
    kept = {name: value for name, value in written.items() if name not in recipe.rejected_keywords}
    return {**kept, **recipe.keywords, "backend": recipe.backend}


def _compile(hub: Hub, original: Function, model: Any = None, *more: Any, **keywords: Any) -> Any:
    where = users_line()
    if where is None or more:
        return original(model, *more, **keywords)

    def decorate(program: Any) -> Any:
        return _hand_over(
            hub, where, keywords, program, lambda one, recipe: original(one, **keywords_for(recipe, keywords))
        )

    return decorate if model is None else decorate(model)


def _optimize(
    hub: Hub, original: Function, backend: Any = _DEFAULT_BACKEND, *more: Any, **keywords: Any
) -> Any:
    where = users_line()
    if where is None:
        return original(backend, *more, **keywords)

    def decorate(program: Any) -> Any:
        def build(one: Any, recipe: Recipe) -> Any:
            return original(keywords_for(recipe, {"backend": backend})["backend"], *more, **keywords)(one)

        return _hand_over(hub, where, {"backend": backend}, program, build)

    return decorate


def _hand_over(
    hub: Hub, where: str, written: dict[str, Any], program: Any, build: Callable[[Any, Recipe], Any]
) -> Any:
    source = torch_compat.owner_of_call(program)
    site = _site(where, source, written)
    if callable(backend := written.get("backend")):
        hub.backends[id(backend)] = backend

    def compiled(one: Any = program) -> Any:
        assert hub.recipe is not None
        hub.used[site] = None
        with hub.at_work(site, "compile"):
            return build(one, hub.recipe)

    if hub.recipe is None:
        door = hub.door(site, source, plain=program, compile_late=functools.cache(compiled), build=compiled)
        return _finished(hub, door, stand_ins.uncompiled(hub, door, program))
    if hub.is_inside:
        # No backend of the mode's here: this may be a backend of the user's at work.
        return build(program, Recipe()) if hub.compiles else program
    if hub.compiles:
        result = compiled()
        if hub.observer is None:
            return result
        # With `disable`, it is the program itself, which must stay as it is.
        if result is not program or isinstance(program, type):
            door = hub.door(site, source, plain=program)
            return _finished(hub, door, stand_ins.observed(hub, door, result))
    else:
        hub.used[site] = None
        with hub.at_work(site, "compile"):
            pass
    if hub.observer is None:
        return program
    door = hub.door(site, source, plain=program)
    return _finished(hub, door, stand_ins.uncompiled(hub, door, program))


def _finished(hub: Hub, door: Door, result: Any) -> Any:
    if isinstance(result, torch.nn.Module):
        copies.follow(hub, door, result)
    else:
        hub.on_compiled_function(door, result)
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
