"""The fork server: imports torch once, then forks one fresh child for each job.

The first server only imports torch. Eager cells and GPU cells fork from it, because a compile patches
`nn.Module`, and initialises CUDA on a GPU host. It forks a second server that imports the compiler, for
eager cells that would import it anyway. That forks a third, which warms the compiler up. No reference comes
from the third: on some releases, merely loading a kernel changes how the process computes.

A project's own tests get a second and a third server of their own, which have collected them.
"""

from __future__ import annotations

import contextlib
import gc
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import torch

from .. import torch_compat
from ..protocol import Job, ServerReply, ServerRequest, encode
from ..run import suite
from . import child, keeper, warmup

MAX_MESSAGE = 2**16
# No test needs the threads that pytest's plugins and progress bars start.
_NEEDLESS_THREADS = ("pytest_", "tqdm")


def serve(fd: int) -> NoReturn:
    channel = socket.socket(fileno=fd)
    channel.set_inheritable(False)
    keeper.adopt_orphans()
    servers: set[int] = set()
    # NumPy imports its generators on first use, which would be half the cost of an eager cell.
    getattr(sys.modules.get("numpy"), "random", None)
    problem = _settle()
    while True:
        message, fds, _, _ = socket.recv_fds(channel, MAX_MESSAGE, 2)
        if not message:
            os._exit(0)
        request = ServerRequest.decode(message)
        if request.warm:
            problem = problem or warmup.warm(request.warm) or _settle()
        elif problem:
            _send(channel, ServerReply(unsafe=problem))
        elif request.derive:
            pid = _fork(channel)
            if not pid:
                child.hide_gpus(Job())
                if request.collect:
                    _serve_tests(Job.decode(request.collect.encode()), fds[0])
                _serve_with_compiler(fds[0])
            servers.add(pid)
        else:
            pid = _fork(channel)
            if not pid:
                for target, source in enumerate(fds, 1):
                    os.dup2(source, target)
                    os.close(source)
                warmup.restore_threads()
                child.run_job(Path(request.folder))
            _close(fds)
            _send(channel, ServerReply(pid=pid))
            _, status = os.waitpid(pid, 0)
            keeper.end_children(spare=servers)
            _send(channel, ServerReply(status=os.waitstatus_to_exitcode(status)))
        _close(fds)


def _serve_with_compiler(fd: int) -> NoReturn:
    # A cell meets the same problem again, and reports it.
    with contextlib.suppress(Exception):
        torch_compat.import_compiler()
    serve(fd)


def _serve_tests(job: Job, fd: int) -> NoReturn:
    """The tests are imported before the compiler, since a conftest.py may set its variables."""
    try:
        child.enter_project(job)
        warmup.use_one_thread()
        set_threads, torch.set_num_threads = torch.set_num_threads, warmup.set_threads_later

        def go_on() -> NoReturn:
            torch.set_num_threads = set_threads
            _serve_with_compiler(fd)

        suite.collect(job, go_on)
    finally:
        # Each cell then collects for itself, and reports the problem.
        os._exit(1)


def _fork(channel: socket.socket) -> int:
    pid = os.fork()
    if not pid:
        channel.close()
        # A case that signals its process group must not reach the server.
        os.setpgid(0, 0)
        keeper.die_with_parent()
    return pid


def _settle() -> str:
    """Prepares for forking. Returns why it would not be safe, if so."""
    # A child's collector would otherwise touch, and so copy, every page of the heap.
    gc.freeze()
    if _thread_count() > 1:
        # OpenBLAS stops its threads at the first fork.
        pid = os.fork()
        if not pid:
            os._exit(0)
        os.waitpid(pid, 0)
    count = _thread_count()
    return f"the server has {count} threads" if count > 1 else ""


def _thread_count() -> int:
    if suite.session:
        # Many libraries start an idle thread of C code when imported, as onnxruntime does. A test that misses
        # it hangs in eager, and is then run without the server.
        stacks = [list(traceback.walk_stack(frame)) for frame in sys._current_frames().values()]
        modules = ([str(frame.f_globals.get("__name__")) for frame, _ in stack] for stack in stacks)
        return 1 + sum(
            __name__ not in names and not any(name.startswith(_NEEDLESS_THREADS) for name in names)
            for names in modules
        )
    return len(list(Path("/proc/self/task").iterdir()))


def _send(channel: socket.socket, reply: ServerReply) -> None:
    channel.send(encode(reply))


def _close(fds: list[int]) -> None:
    while fds:
        os.close(fds.pop())
