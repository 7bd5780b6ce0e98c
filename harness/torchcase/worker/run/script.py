"""The driver of a script: runs the file as `__main__`, and watches its sites."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import torch

from ..protocol.answer import Answer
from ..record import generators
from . import going_past, imports
from .going_past import ScriptStopped
from .program import compiled_file
from .setting import Setting, stops_rank
from .sites import compiling
from .sites.ahead_of_time import AheadOfTime
from .sites.expecting import Expecting
from .sites.exporting import Exports
from .sites.hub import Hub
from .sites.watch import Watch


def drive(setting: Setting) -> Answer:
    job = setting.job
    code = (
        going_past.guarded(job.case, job.variant.goes_past)
        if job.variant.goes_past
        else compiled_file(job.case)
    )
    module = types.ModuleType("__main__")
    module.__file__ = job.case
    # The worker's own main module must outlive its name.
    sys.modules["__worker_main__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv[:] = [job.case]
    hub = Hub(job.recipe)
    compiling.install(hub)
    Exports(hub)
    AheadOfTime(hub)
    watch = Watch(setting, hub, Expecting(hub.patches), vars(module))
    at_exit: list[Callable[[], object]] = []
    hub.patches.hook("atexit:register", functools.partial(_register_at_exit, at_exit, vars(module)))
    generators.seed_all(generators.seed_for(job))
    generators.seed_new_generators(generators.seed_for(job))
    grad_mode = contextlib.nullcontext() if job.grad else torch.no_grad()
    with grad_mode, setting.recorder.whole_script(), imports.watched(job):
        ending = None
        try:
            exec(code, vars(module))
        except BaseException as error:  # noqa: BLE001 - the user's code
            ending = None if isinstance(error, SystemExit) and not error.code else error
        watch.end(ending)
        with contextlib.suppress(ScriptStopped):
            hub.make_last_calls()
            # After an error, a thread may wait for good.
            if ending is None:
                _shut_down(at_exit)
    answer = watch.answer()
    answer.stopped = stops_rank(job, answer.raised)
    return answer


def _register_at_exit(
    at_exit: list[Callable[[], object]],
    namespace: dict[str, Any],
    original: Any,
    function: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The process never runs Python's own list, which holds the server's functions too."""
    if sys._getframe(2).f_globals is namespace:
        at_exit.append(functools.partial(function, *args, **kwargs))
    return original(function, *args, **kwargs)


def _shut_down(at_exit: list[Callable[[], object]]) -> None:
    """As Python does after the last line: a thread or an exit function may still call a site."""
    threading._shutdown()  # type: ignore[attr-defined]
    for function in reversed(at_exit):
        with contextlib.suppress(Exception):
            function()
