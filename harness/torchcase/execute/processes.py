"""Holds the host's handles on worker processes: a new interpreter, or a fork server and its children."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import psutil

from torchcase import worker
from torchcase.worker.protocol.encoding import encode_request
from torchcase.worker.protocol.server import ServerReply, ServerRequest, ServerSetup

WORKER = str(Path(worker.__file__).with_name("__main__.py"))
# For importing torch and warming up with a cold kernel cache, on a slow and busy machine.
BOOT_SECONDS = 600.0


@dataclass(frozen=True)
class JobIO:
    """Where one process finds its job, and where its output goes."""

    folder: Path
    stdout: int
    stderr: int


class RunningJobs(Protocol):
    """The processes of one cell: one, or one for each rank."""

    def statuses(self, seconds: float) -> Sequence[int | None]:
        """Returns each exit status, after waiting at most this long for one to change.

        A status is negative for a signal, and None while the process runs.
        """

    def kill(self) -> None: ...


class ServerLost(Exception):
    """The server died, hung or became unsafe to fork."""

    def __init__(self, cause: str, module: str = "") -> None:
        super().__init__(cause)
        # The preloaded module that is to blame, if one is.
        self.module = module


class Subprocess:
    """A child process, which shares the host's terminal unless `options` say otherwise."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], **options: Any) -> None:
        self._process = subprocess.Popen(command, env=variables, **options)

    def wait(self, seconds: float) -> int | None:
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


class BackgroundWorker(Subprocess):
    """A new interpreter that runs the worker, and ends with all its descendants when its stdin closes."""

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], **options: Any) -> None:
        super().__init__(command, variables, stdin=subprocess.PIPE, start_new_session=True, **options)

    def wait(self, seconds: float) -> int | None:
        status = super().wait(seconds)
        if status is not None:
            self._close_stdin()
        return status

    def kill(self) -> None:
        self._close_stdin()
        if self.wait(10 if hasattr(os, "fork") else 0) is None:
            with contextlib.suppress(psutil.Error):
                for process in psutil.Process(self._process.pid).children(recursive=True):
                    process.kill()
            super().kill()

    def _close_stdin(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()


class SubprocessJobs:
    """Jobs that the host has started as subprocesses, without a fork server."""

    def __init__(self, processes: Sequence[Subprocess]) -> None:
        self._processes = processes

    def statuses(self, seconds: float) -> list[int | None]:
        return [process.wait(seconds / len(self._processes)) for process in self._processes]

    def kill(self) -> None:
        for process in self._processes:
            process.kill()


class ForkServer:
    """The connection to a worker that has imported torch and forks a process for each job.

    It runs one cell at a time.
    """

    def __init__(self) -> None:
        self._channel, self.server_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._statuses: dict[int, int | None] = {}

    def start(self, ios: Sequence[JobIO]) -> RunningJobs:
        streams = (fd for io in ios for fd in (io.stdout, io.stderr))
        self.send(ServerRequest(folders=tuple(str(io.folder) for io in ios)), *streams)
        reply = self._receive(BOOT_SECONDS)
        if reply is None:
            raise ServerLost("the server does not answer")
        if not reply.pids:
            raise ServerLost(reply.unsafe, reply.module)
        self._statuses = dict.fromkeys(reply.pids)
        return self

    def statuses(self, seconds: float) -> list[int | None]:
        if reply := self._receive(seconds):
            self._statuses[reply.ended] = reply.status
        return list(self._statuses.values())

    def kill(self) -> None:
        living = [pid for pid, status in self._statuses.items() if status is None]
        for pid in living:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if not all(self._receive(60) for _ in living):
            raise ServerLost("the server does not answer")
        self._statuses = {}

    def derive(self, setup: ServerSetup) -> "ForkServer":
        """Forks another server from this one, which then imports what `setup` says."""
        derived = ForkServer()
        with derived.server_end as end:
            self.send(ServerRequest(derive=setup), end.fileno())
        return derived

    def send(self, request: ServerRequest, *fds: int) -> None:
        try:
            socket.send_fds(self._channel, [encode_request(request)], fds)
        except OSError:
            raise ServerLost("the server died") from None

    def close(self) -> None:
        self._channel.close()

    def _receive(self, seconds: float) -> ServerReply | None:
        poll = select.poll()
        poll.register(self._channel, select.POLLIN)
        if not poll.poll(seconds * 1000):
            return None
        with contextlib.suppress(OSError):
            if message := self._channel.recv(2**16):
                return ServerReply(**json.loads(message))
        self._statuses = {}
        raise ServerLost("the server died")
