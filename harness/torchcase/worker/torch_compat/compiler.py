"""Configures and steers Dynamo, AOTAutograd and Inductor."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..import_hook import when_imported
from .counters import kernel_count
from .release import RELEASE, config_module, dynamo, intercept

# Inductor links its kernels with -ffast-math, whose start-up code turns on flush-to-zero for the thread.
KERNELS_MAY_FLUSH = RELEASE < (2, 6)


def import_compiler() -> None:
    """Imports Dynamo and AOTAutograd, which nearly every backend is built on."""
    dynamo("backends.common")


def config_names(section: str) -> list[str]:
    config = config_module(section)
    return list(getattr(config, "_config", None) or dir(config))


def compiler_settings() -> dict[str, str]:
    settings = {}
    for section in ("dynamo", "functorch", "inductor"):
        config = config_module(section)
        for name in getattr(config, "_config", ()):
            value = getattr(config, name, None)
            # A library may add itself to a set of what Dynamo is to skip or allow, which no header sets.
            if isinstance(value, (bool, int, float, str, type(None))):
                settings[f"{section}.{name}"] = repr(value)
    return settings


def compile_keywords() -> list[str]:
    return list(inspect.signature(torch.compile).parameters)


def dynamo_is_supported() -> bool:
    return bool(dynamo().is_dynamo_supported())


def knows_backend(name: str) -> bool:
    # Listing them all imports every optional backend, which takes seconds.
    return name in dynamo("backends.registry")._BACKENDS or name in backend_names()


def backend_names() -> list[str]:
    return list(dynamo().list_backends(exclude_tags=()))


def default_backend() -> Any:
    """Returns the backend of a torch.compile that names none. From 2.13, a program can change it."""
    return getattr(sys.modules.get("torch._dynamo.backends.registry"), "_default_backend", "inductor")


def forced_backend() -> Any:
    """Returns the backend that `set_stance` has forced on every site, if any. From 2.6."""
    return getattr(getattr(sys.modules.get("torch._dynamo.eval_frame"), "_stance", None), "backend", None)


def uncompiled() -> Any:
    """Returns a context in which compiled functions run in eager. Before 2.6 it does nothing."""
    return torch.compiler.set_stance("force_eager") if RELEASE >= (2, 6) else contextlib.nullcontext()


def raise_recompile_limit(limit: int) -> None:
    config = dynamo("config")
    name = "recompile_limit" if hasattr(config, "recompile_limit") else "cache_size_limit"
    setattr(config, name, max(limit, getattr(config, name)))


def keep_buffers_for_backward() -> None:
    """Lets a compiled backward pass run twice. From 2.5, it may otherwise overwrite what it saved."""

    def change(config: Any) -> None:
        if hasattr(config, "donated_buffer"):
            config.donated_buffer = False

    when_imported("torch._functorch.config", change)


def hook_backends(
    around: Callable[[], Any] = contextlib.nullcontext,
    after: Callable[[], object] = lambda: None,
    route: Callable[[Any, Any], Any] = lambda graph, backend: backend,
) -> None:
    """Hooks the point at which Dynamo hands each graph to its backend.

    The backend runs in the context that `around` returns, and `after` follows if it compiled the graph.
    `route` gets the graph and its backend, and returns the backend to use.
    """

    def call_user_compiler(original: Any, output: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
        backend = output.compiler_fn
        # An export, as inside torch.cond, needs its graph whole.
        output.compiler_fn = backend if output.export else route(graph, backend)
        try:
            with around():
                compiled = original(output, graph, *args, **kwargs)
        finally:
            output.compiler_fn = backend
        after()
        return compiled

    intercept(dynamo("output_graph").OutputGraph, "call_user_compiler", call_user_compiler)


def capturing_everything() -> Any:
    """Returns a context in which `item()` and the like break no graph."""
    return dynamo("config").patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True)


def allow_dynamos_own(graph: Any) -> None:
    """Lets Dynamo trace a graph of its own again, although that calls its helpers for NumPy."""
    for node in graph.nodes:
        if node.op == "call_function" and getattr(node.target, "__module__", "") == "torch._dynamo.utils":
            dynamo("decorators").allow_in_graph(node.target)


def example_of(node: Any) -> Any:
    """Returns what Dynamo took the node's value to be. One that only enters autocast has none."""
    return node.meta.get("example_value")


def steer_bisector(is_skipped: Callable[[str, str], bool]) -> None:
    """Has the compiler ask `is_skipped` before each pass, decomposition and lowering. From 2.6."""
    if RELEASE < (2, 6):
        return

    def disable_subsystem(backend: str, kind: str, name: Callable[[], str] | None = None) -> bool:
        return name is not None and is_skipped(kind, name())

    bisector = importlib.import_module("torch._inductor.compiler_bisector").CompilerBisector
    bisector.disable_subsystem = staticmethod(disable_subsystem)


def intercept_sorts(orders_ties: bool) -> list[Any]:
    """Returns a list that gains each sort for which Inductor generates code. From 2.5, it does for a GPU.

    With `orders_ties`, equal keys come in the order that eager gives them on the CPU.
    """
    sorts: list[Any] = []

    def create(original: Any, *args: Any, **options: Any) -> Any:
        operator = sys.modules["torch._inductor.ir"].V.graph.current_node.target
        if orders_ties and not str(operator).startswith("aten.sort."):
            # No kernel has the order of ATen's `topk`. Given nothing, the lowering falls back to ATen.
            return None, None
        values, indices = original(*args, **{**options, "stable": True} if orders_ties else options)
        sorts.extend([] if values is None else [values])
        return values, indices

    if RELEASE >= (2, 5):
        when_imported("torch._inductor.ir", lambda ir: intercept(ir.Sort, "create", create))
    return sorts


def on_lowering(note: Callable[[Any], object]) -> None:
    """Passes each operator that reaches Inductor, after the decompositions, to `note`."""

    def call_function(original: Any, graph: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        note(target)
        return original(graph, target, *args, **kwargs)

    when_imported(
        "torch._inductor.graph", lambda graph: intercept(graph.GraphLowering, "call_function", call_function)
    )


def inductor_isa() -> str | None:
    """Returns the vector instructions that Inductor used, or None if it generated no kernel.

    Trying them out takes seconds. If Inductor has not, as for a GPU's kernels, neither does this.
    """
    if not kernel_count():
        return None
    owner = sys.modules.get(f"torch._inductor.{'cpu_vec_isa' if RELEASE >= (2, 5) else 'codecache'}")
    if owner is None or not owner.valid_vec_isa_list.cache_info().currsize:
        return ""
    try:
        isa = owner.pick_vec_isa()
    except (RuntimeError, OSError):  # No compiler, which the cell reports.
        return ""
    return str(isa) if isa else "scalar"
