"""Imports a header's `preload` modules in a fork server, and refuses those that cells cannot share.

A module is refused if a fork of the server would then differ from a cell that imported it itself.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from .. import torch_compat
from ..protocol.server import ServerReply, ServerSetup
from ..record import failure, generators
from ..run import import_monitor, monkeypatches
from ..run.sites.preload_hooks import PreloadHooks
from . import job_process, reaper, warmup

# Not a cell's seed, which a module may well set itself.
_SEED = 7919
# The compiler has read these by now, and would not have in an eager cell.
_READ_BY_TORCH = re.compile(r"the variable (TORCH|PYTORCH|AOT)")


def import_ahead(setup: ServerSetup, why_unsafe: Callable[[], str]) -> ServerReply | None:
    """Imports the modules, and returns the refusal if there is one.

    `why_unsafe` says what would make a fork of this process unsafe, if anything.
    """
    # A module that hangs ends this server, and then hangs in its cell, under that cell's limit.
    signal.alarm(setup.preload.timeout)
    warmup.restore_threads()
    job_process.enter_project(setup.project, setup.case_folder)
    if setup.device != "cpu":
        torch.set_default_device(setup.device)
    generators.seed_all(_SEED)
    hooks = PreloadHooks()
    for name in setup.preload.modules:
        before, descriptors = _lasting_state(), _descriptors()
        try:
            with _noting_calls() as problems:
                importlib.import_module(name)
        except BaseException as error:  # noqa: BLE001 - the user's module
            return ServerReply(
                unsafe=f"it raises {type(error).__name__}: {failure.first_line(error)}", module=name
            )
        if (
            problem := hooks.problem
            or next(iter(problems), "")
            or _left_behind(before, descriptors, why_unsafe)
        ):
            return ServerReply(unsafe=problem, module=name)
    hooks.remove()
    if setup.device != "cpu":
        torch.set_default_device(None)
    signal.alarm(0)
    return None


@contextlib.contextmanager
def _noting_calls() -> Iterator[list[str]]:
    """Yields a list of the calls that should give each cell a result of its own, and leave no other trace."""
    functions = [(tempfile, name, "it makes a temporary file or folder") for name in ("mkdtemp", "mkstemp")]
    if "numpy.random" in sys.modules:
        functions.append(
            (sys.modules["numpy.random"].bit_generator, "randbits", "it makes an unseeded generator")
        )
    problems: list[str] = []

    def noting(problem: str, original: Callable[..., object], *args: object, **kwargs: object) -> object:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        # Parts of torch.distributed make a folder, which no program sees.
        if not next(file for file in files if file != tempfile.__file__).startswith(
            torch.__path__[0] + os.sep
        ):
            problems.append(problem)
        return original(*args, **kwargs)

    with contextlib.ExitStack() as undoing:
        for owner, name, problem in functions:
            undoing.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, functools.partial(noting, problem, getattr(owner, name)))
        yield problems


def _left_behind(before: dict[str, str], descriptors: set[str], why_unsafe: Callable[[], str]) -> str:
    """Says what an import has done to the process that its forks must not inherit, if anything."""
    if torch_compat.has_started_a_gpu():
        return "it initialises a GPU"
    if changed := import_monitor.first_change(before, _lasting_state()):
        return f"it changes {changed}"
    if name := monkeypatches.first_patched():
        return f"it replaces {name}"
    if unsafe := why_unsafe():
        return f"it leaves {unsafe}"
    if reaper.children():
        return "it leaves a process running"
    # Forks share the position in an open file.
    return next((f"it leaves {name} open" for name in sorted(_descriptors() - descriptors)), "")


def _lasting_state() -> dict[str, str]:
    state = {
        name: value
        for name, value in import_monitor.process_state().items()
        if not name.startswith("the variable") or _READ_BY_TORCH.match(name)
    }
    generator_state = hashlib.sha256(generators.save("cpu")).hexdigest()
    shared = re.findall(rb"(?m)^\S+ rw.s", Path("/proc/self/maps").read_bytes())
    return {
        **state,
        **torch_compat.compiler_settings(),
        "the state of a random generator": generator_state,
        "the memory that its forks would share": str(shared),
    }


def _descriptors() -> set[str]:
    names = set()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            names.add(re.sub(r":\[(\d+)\]", r" \1", str(link.readlink())))
    return {name for name in names if not name.startswith(("/dev/", "/proc/"))}
