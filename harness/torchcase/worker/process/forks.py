"""Starts and ends the job processes of a fork server.

Forking a process of this size, and ending one, each take as long as a small cell. So the next job's process
is forked while the present one runs, and nobody waits for a finished one to go.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ..protocol.files import ANSWER_FILE
from . import job_process, reaper, warmup
from .prefault import WrittenPages

_MAX_PATH = 2**13


@dataclass(frozen=True)
class _Waiting:
    """A process that is forked already, and waits on its channel for a job."""

    pid: int
    channel: socket.socket


class Forks:
    """The children of one fork server."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._next: _Waiting | None = None
        self._pages = WrittenPages()
        # The children to spare when a job ends: all but the jobs and whatever those have left behind.
        self._others: set[int] = set()

    def fork(self) -> int:
        """Forks a child that cannot outlive or signal the server. Returns 0 in the child."""
        pid = os.fork()
        if not pid:
            self._channel.close()
            # A case that signals its process group must not reach the server.
            os.setpgid(0, 0)
            reaper.die_with_parent()
        self._others.add(pid)
        return pid

    def forget_next(self) -> None:
        """Lets the waiting process end. Call it before the server changes, or forks another server."""
        if self._next:
            self._next.channel.close()
        self._next = None

    def start(self, folders: Sequence[str], fds: list[int]) -> dict[int, Path]:
        """Starts the job in each folder. `fds` holds a stdout and a stderr for each, and is closed."""
        jobs = {}
        for folder in folders:
            if self._next and not _is_alive(self._next):
                self.forget_next()
            waiting = self._next or self._fork_waiting(fds)
            self._next = None
            with waiting.channel:
                socket.send_fds(waiting.channel, [os.fsencode(folder)], fds[:2])
            for _ in range(2):
                os.close(fds.pop(0))
            self._others.discard(waiting.pid)
            jobs[waiting.pid] = Path(folder)
        return jobs

    def endings(self, jobs: dict[int, Path]) -> Iterator[tuple[int, int]]:
        """Yields each job's process id and exit status. By the last, none of their descendants is left."""
        self._next = self._fork_waiting([])
        while jobs:
            pid, status = os.waitpid(-1, os.WUNTRACED)
            if os.WIFSTOPPED(status):
                if not (pid in jobs and (jobs[pid] / ANSWER_FILE).exists()):
                    continue
                self._pages.learn_from(pid)
                has_children = reaper.has_children(pid)
                os.kill(pid, signal.SIGKILL)
                if has_children:
                    os.waitpid(pid, 0)
                else:
                    self._others.add(pid)
            else:
                self._others.discard(pid)
            if jobs.pop(pid, None):
                if not jobs:
                    reaper.end_children(spare=self._others)
                yield pid, 0 if os.WIFSTOPPED(status) else os.waitstatus_to_exitcode(status)

    def _fork_waiting(self, others_fds: Sequence[int]) -> _Waiting:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if not (pid := self.fork()):
            ours.close()
            for fd in others_fds:
                os.close(fd)
            self._pages.copy(until=theirs)
            _wait_for_a_job(theirs)
        theirs.close()
        return _Waiting(pid, ours)


def _is_alive(waiting: _Waiting) -> bool:
    with contextlib.suppress(BlockingIOError):
        return bool(waiting.channel.recv(1, socket.MSG_DONTWAIT))
    return True


def _wait_for_a_job(channel: socket.socket) -> NoReturn:
    warmup.restore_threads()
    with channel:
        folder, fds, _, _ = socket.recv_fds(channel, _MAX_PATH, 2)
    if not folder:
        os._exit(0)
    for stream, fd in enumerate(fds, 1):
        os.dup2(fd, stream)
        os.close(fd)
    job_process.run_job(Path(os.fsdecode(folder)), has_server=True)
