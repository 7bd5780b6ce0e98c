"""Pays the compiler's one-off costs in the server, and leaves no trace that a program could see."""

from __future__ import annotations

import contextlib
import gc
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch

from .. import torch_compat
from ..protocol.jobs import DeclaredJob
from ..protocol.recipe import Recipe
from ..record import global_flags
from ..record.progress import Progress
from ..run import modes
from ..run.program import load_program

_PROGRAM = str(Path(__file__).with_name("warmup_program.py"))
_SET_THREADS = torch.set_num_threads
# How many threads a cell is to have, and whether this process is one.
_threads = 0
_is_restored = False


def warm(recipes: Iterable[Recipe]) -> str:
    """Runs a small program in each mode. Returns why this process can no longer be forked, if so."""
    use_one_thread()
    # Autograd starts a thread for each device at its first use. That must come before any tracing, which
    # in a CUDA build with no GPU pretends to have eight.
    torch.ones(1, requires_grad=True).sum().backward()
    gc.disable()
    before = _visible_state()
    with (
        tempfile.TemporaryDirectory(prefix="torchcase-") as caches,
        torch_compat.compiling_without_side_effects(),
    ):
        torch_compat.keep_graph_caches_in(caches)
        for recipe in recipes:
            # A cell meets the same problem again, and reports it.
            with contextlib.suppress(Exception):
                _exercise(DeclaredJob(case=_PROGRAM, recipe=recipe))
    # On old releases, loading a kernel turns this on. A cell's own kernels will again.
    torch.set_flush_denormal(False)
    gc.enable()
    gc.collect()
    changed = [name for name, value in _visible_state().items() if before[name] != value]
    return f"changed {', '.join(changed)} in its warm-up" if changed else ""


def use_one_thread() -> None:
    """Limits a server to one thread: after an OpenMP region, its child's first parallel operator hangs."""
    global _threads
    _threads = _threads or torch.get_num_threads()
    torch.set_num_threads(1)


def set_threads_later(count: int) -> None:
    """Takes the place of `torch.set_num_threads` while a server imports a project's tests."""
    global _threads
    if _is_restored:
        _SET_THREADS(count)
    _threads = count


def restore_threads() -> None:
    global _is_restored
    _is_restored = True
    if _threads:
        torch.set_num_threads(_threads)


def _exercise(job: DeclaredJob) -> None:
    program = load_program(job)
    call = next(program.calls())
    prepared = modes.prepare(program, call, job.recipe, Progress(None))
    prepared.run(*call.args, **call.kwargs).sum().backward()
    with torch.no_grad():
        prepared.run(*call.args, **call.kwargs)
    del sys.modules[program.namespace["__name__"]]


def _visible_state() -> dict[str, object]:
    return {**global_flags.read(), **torch_compat.patched_by_compile()}
