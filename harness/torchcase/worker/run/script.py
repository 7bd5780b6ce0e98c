"""Runs a script case as `__main__`, with its sites hooked and observed."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from ..protocol.answer import Answer
from ..record import generators
from . import import_monitor, statement_guards
from .context import RunContext, stops_rank
from .observer.backward_passes import BackwardPasses
from .observer.expected_errors import ExpectedErrors
from .observer.script_observer import ScriptObserver
from .program import compiled_file
from .sites import compiling
from .sites.ahead_of_time import AheadOfTimeHooks
from .sites.exporting import ExportHooks
from .sites.registry import SiteRegistry
from .statement_guards import ScriptStopped


def drive(context: RunContext) -> Answer:
    job = context.job
    statements = job.variant.goes_past
    code = statement_guards.guarded(job.case, statements) if statements else compiled_file(job.case)
    module = types.ModuleType("__main__")
    module.__file__ = job.case
    # The worker's own main module must outlive its name.
    sys.modules["__worker_main__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv[:] = [job.case]
    sites = SiteRegistry(job.recipe)
    observer = ScriptObserver(context, sites, install_hooks(sites), vars(module))
    BackwardPasses(sites, observer)
    at_exit: list[Callable[[], object]] = []
    sites.patches.hook("atexit:register", functools.partial(_register_at_exit, at_exit, vars(module)))
    generators.seed_program(job.rank)
    with context.grad_mode(), context.recorder.whole_script(), import_monitor.monitoring(job):
        ending = None
        try:
            exec(code, vars(module))
        except BaseException as error:  # noqa: BLE001 - the user's code
            ending = None if isinstance(error, SystemExit) and not error.code else error
        observer.end(ending)
        with contextlib.suppress(ScriptStopped):
            sites.make_final_calls()
            # After an error, a thread may wait for good.
            if ending is None:
                _shut_down(at_exit)
    answer = observer.answer()
    answer.stopped = stops_rank(job, answer.raised)
    return answer


def install_hooks(sites: SiteRegistry) -> ExpectedErrors:
    """Hooks every kind of site, and the blocks in which a test expects an exception."""
    compiling.install(sites)
    ExportHooks(sites)
    AheadOfTimeHooks(sites)
    return ExpectedErrors(sites.patches)


def _register_at_exit(
    at_exit: list[Callable[[], object]],
    namespace: dict[str, Any],
    original: Any,
    function: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Notes the script's own exit functions. Python's list is never run, since it holds the server's too."""
    if sys._getframe(2).f_globals is namespace:
        at_exit.append(functools.partial(function, *args, **kwargs))
    return original(function, *args, **kwargs)


def _shut_down(at_exit: list[Callable[[], object]]) -> None:
    """Joins threads and runs exit functions, as Python does at the end. They may still call a site."""
    threading._shutdown()  # type: ignore[attr-defined]
    for function in reversed(at_exit):
        with contextlib.suppress(Exception):
            function()
