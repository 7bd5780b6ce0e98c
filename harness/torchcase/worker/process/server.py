"""Runs a fork server, which imports torch once and then forks one fresh child for each job.

The host, which is torchcase's own process, sends it jobs. Servers also fork further servers, so that each
job starts with just what it would have imported itself:

    torch imported                  eager runs
      + the compiler imported       eager runs that would import it anyway
          + the compiler warmed up  compiled and exported runs

No eager run comes from the last: on some releases, merely loading a kernel changes how the process computes.
GPU jobs get their own second server and no third, since a compile initialises CUDA where there is a GPU. A
project's tests get their own second and third, which have collected them. A case's `preload` modules are
imported in forks of the second and the third.
"""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import torch

from .. import torch_compat
from ..protocol.encoding import decode_request, encode
from ..protocol.jobs import MAX_RANKS, TestSuite
from ..protocol.server import ServerReply, ServerRequest, ServerSetup
from ..record.side_process import NEEDLESS_THREADS
from ..run import monkeypatches, suite
from . import file_reads, job_process, preload, reaper, warmup
from .forks import Forks

MAX_MESSAGE = 2**16


def serve(fd: int, refusal: ServerReply | None = None, is_for_gpus: bool = False) -> NoReturn:
    """Answers the host's requests on this socket until it closes. With a `refusal`, it forks no job."""
    channel = socket.socket(fileno=fd)
    channel.set_inheritable(False)
    reaper.adopt_orphans()
    forks = Forks(channel)
    # Reading the attribute imports NumPy's generators, which would be half the cost of an eager job.
    getattr(sys.modules.get("numpy"), "random", None)
    refusal = refusal or _refusal(_why_unsafe_to_fork(is_for_gpus))
    while True:
        message, fds, _, _ = socket.recv_fds(channel, MAX_MESSAGE, 2 * MAX_RANKS)
        if not message:
            os._exit(0)
        request: ServerRequest = decode_request(message)
        if not request.folders:
            # The process that was forked ahead for the next job would miss what this request changes.
            forks.forget_next()
        if request.warm:
            refusal = refusal or _refusal(warmup.warm(request.warm) or _why_unsafe_to_fork())
        elif request.derive:
            # The host waits for no reply here. If forking is unsafe, the new server refuses its first job.
            if not forks.fork():
                _serve_derived(request.derive, fds[0], refusal)
        elif refusal:
            _send(channel, refusal)
        else:
            jobs = forks.start(request.folders, fds)
            _send(channel, ServerReply(pids=tuple(jobs)))
            for pid, status in forks.endings(jobs):
                _send(channel, ServerReply(ended=pid, status=status))
        for unused in fds:
            os.close(unused)


def _serve_derived(setup: ServerSetup, fd: int, refusal: ServerReply | None) -> NoReturn:
    if refusal:
        serve(fd, replace(refusal, module=""))
    job_process.hide_gpus(setup)
    if setup.suite:
        _serve_tests(setup, setup.suite, fd)
    _serve_with_compiler(setup, fd)


def _serve_with_compiler(setup: ServerSetup, fd: int) -> NoReturn:
    gc.disable()
    # A cell meets the same problem again, and reports it.
    with contextlib.suppress(Exception):
        torch_compat.import_compiler()
    gc.freeze()
    gc.enable()
    is_for_gpus, refusal = setup.device.startswith("cuda"), None
    if setup.preload.modules:
        if setup.project.lists_readings:
            file_reads.start()
        refusal = preload.import_ahead(setup, lambda: _why_unsafe_to_fork(is_for_gpus))
    serve(fd, refusal, is_for_gpus)


def _serve_tests(setup: ServerSetup, tests: TestSuite, fd: int) -> NoReturn:
    """Collects the tests and then serves. The compiler comes second: a conftest.py may set its variables."""
    try:
        job_process.enter_project(setup.project)
        if setup.project.lists_readings:
            file_reads.start()
        warmup.use_one_thread()
        set_threads, torch.set_num_threads = torch.set_num_threads, warmup.set_threads_later

        def then_serve() -> NoReturn:
            torch.set_num_threads = set_threads
            monkeypatches.remember_originals()
            _serve_with_compiler(setup, fd)

        suite.collect(setup.project, tests, "", then_serve)
    finally:
        # Each cell then collects for itself, and reports the problem.
        os._exit(1)


def _why_unsafe_to_fork(is_for_gpus: bool = False) -> str:
    """Prepares for forking. Returns what would make that unsafe, if anything."""
    # A child's collector would otherwise touch, and so copy, every page of the heap.
    gc.freeze()
    if is_for_gpus or _thread_count() > 1:
        # OpenBLAS stops its threads at the first fork.
        pid = os.fork()
        if not pid:
            os._exit(is_for_gpus and torch_compat.is_in_bad_cuda_fork())
        if os.waitpid(pid, 0)[1]:
            return "CUDA initialised"
    return "a thread running" if _thread_count() > 1 else ""


def _refusal(problem: str) -> ServerReply | None:
    return ServerReply(unsafe=f"the server has {problem}") if problem else None


def _thread_count() -> int:
    if suite.session:
        # Many libraries start an idle thread of C code when imported, as onnxruntime does. A test that misses
        # it hangs in eager, and is then run without the server.
        stacks = [list(traceback.walk_stack(frame)) for frame in sys._current_frames().values()]
        modules = ([str(frame.f_globals.get("__name__")) for frame, _ in stack] for stack in stacks)
        return 1 + sum(
            __name__ not in names and not any(name.startswith(NEEDLESS_THREADS) for name in names)
            for names in modules
        )
    return len(list(Path("/proc/self/task").iterdir()))


def _send(channel: socket.socket, reply: ServerReply) -> None:
    channel.send(encode(reply))
