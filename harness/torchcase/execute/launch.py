"""Two ways to start a job's process: a fork of a server, or a new interpreter."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import psutil

from torchcase import worker
from torchcase.modes import mode_named
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Job, ServerReply, ServerRequest, TestSuite, encode

WORKER = str(Path(worker.__file__).with_name("__main__.py"))
# macOS frameworks are not safe after a fork, and Windows has none.
FORK_IS_SAFE = sys.platform == "linux"
# For importing torch and warming up with a cold kernel cache, on a slow and busy machine.
BOOT_SECONDS = 600.0


class Running(Protocol):
    def wait(self, seconds: float) -> int | None:
        """The exit status, negative for a signal, or None if it is still running."""

    def kill(self) -> None: ...


class ServerLost(Exception):
    """The server died, hung or became unsafe to fork."""


class Fresh:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str], **streams: Any) -> None:
        # The worker ends itself and all its descendants when this end of its stdin closes.
        self._process = subprocess.Popen(
            command, env=variables, stdin=subprocess.PIPE, start_new_session=True, **streams
        )

    def wait(self, seconds: float) -> int | None:
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        self._let_go()
        return status

    def kill(self) -> None:
        self._let_go()
        if self.wait(10 if hasattr(os, "fork") else 0) is None:
            with contextlib.suppress(psutil.Error):
                for process in psutil.Process(self._process.pid).children(recursive=True):
                    process.kill()
            self._process.kill()
            self._process.wait()

    def _let_go(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()


class Server:
    """The host's end of one fork server, which runs one job at a time."""

    def __init__(self) -> None:
        self._channel, self.far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._job_pid: int | None = None

    def start(self, folder: Path, stdout: int, stderr: int) -> Running:
        self.send(ServerRequest(folder=str(folder)), stdout, stderr)
        reply = self._receive(BOOT_SECONDS)
        if reply is None or not reply.pid:
            raise ServerLost(reply.unsafe if reply else "the server does not answer")
        self._job_pid = reply.pid
        return self

    def wait(self, seconds: float) -> int | None:
        reply = self._receive(seconds)
        if reply is None:
            return None
        self._job_pid = None
        return reply.status

    def kill(self) -> None:
        if self._job_pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._job_pid, signal.SIGKILL)
            if self.wait(60) is None:
                raise ServerLost("the server does not answer")

    def derive(self, collect: str = "") -> "Server":
        derived = Server()
        with derived.far_end as end:
            self.send(ServerRequest(derive=True, collect=collect), end.fileno())
        return derived

    def send(self, request: ServerRequest, *fds: int) -> None:
        try:
            socket.send_fds(self._channel, [encode(request)], fds)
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
        self._job_pid = None
        raise ServerLost("the server died")


class _Branch:
    """A server that has imported the compiler, and the one forked from it that has warmed up."""

    def __init__(self, imported: Server) -> None:
        self._imported = imported
        self._warm: Server | None = None
        self._warmed: set[str] = set()

    def server(self, warm_ups: set[str]) -> Server:
        if not warm_ups:
            return self._imported
        self._warm = self._warm or self._imported.derive()
        if missing := sorted(warm_ups - self._warmed):
            self._warm.send(ServerRequest(warm=tuple(mode_named(name).recipe_with({}) for name in missing)))
            self._warmed |= warm_ups
        return self._warm

    def close(self) -> None:
        for server in filter(None, (self._warm, self._imported)):
            server.close()


class Launcher:
    """Starts jobs for one interpreter under one set of environment variables."""

    def __init__(self, executable: Path, variables: Mapping[str, str], fresh: bool) -> None:
        self._executable = str(executable)
        self._variables = variables
        self._forks = FORK_IS_SAFE and not fresh
        self._may_warm = True
        # Why cells are slower than they should be, if they are.
        self.setback = ""
        self._process: Fresh | None = None
        self._plain: Server | None = None
        # Under None for cases.
        self._branches: dict[TestSuite | None, _Branch] = {}
        # The suites that no server can collect and then fork, and why.
        self.unforkable: dict[TestSuite, str] = {}

    def prepare(self, modes: Iterable[Mode] = ()) -> None:
        """Returns at once; the servers get ready in the background."""
        with contextlib.suppress(ServerLost):
            if self._forks:
                self._server({name for mode in modes for name in mode.warm_ups} or None)

    def start(self, folder: Path, job: Job, warm_ups: Sequence[str], stdout: int, stderr: int) -> Running:
        wanted = set(warm_ups) if job.device == "cpu" and job.warm else None
        if job.suite and wanted is not None and self._forks and job.suite not in self.unforkable:
            try:
                return self._collected(job).server(wanted).start(folder, stdout, stderr)
            except ServerLost as loss:
                self.close()
                self.unforkable[job.suite] = str(loss)
        # It then collects for itself, and a conftest.py must come before the compiler.
        wanted = None if job.suite else wanted
        losses = 0
        while self._forks:
            try:
                return self._server(wanted).start(folder, stdout, stderr)
            except ServerLost as loss:
                self.close()
                losses += 1
                self.setback = str(loss) if losses >= 2 else self.setback
                # One loss may be an accident. After a second, do without the warm-up, then without forking.
                if losses >= 2 and wanted is not None and self._may_warm:
                    self._may_warm = False
                elif losses >= 2:
                    self._forks = False
        command = [self._executable, WORKER, "job", str(folder)]
        return Fresh(command, self._variables, stdout=stdout, stderr=stderr)

    def close(self) -> None:
        while self._branches:
            self._branches.popitem()[1].close()
        if self._plain:
            self._plain.close()
        if self._process:
            self._process.kill()
        self._process = self._plain = None

    def _server(self, warm_ups: set[str] | None) -> Server:
        """None asks for one without the compiler, and an empty set for one that has only imported it."""
        if self._plain is None:
            self._plain = Server()
            with self._plain.far_end as end:
                command = [self._executable, WORKER, "serve", str(end.fileno())]
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._process = Fresh(command, self._variables, pass_fds=[end.fileno()], **quiet)
        if warm_ups is None or not self._may_warm:
            return self._plain
        if None not in self._branches:
            self._branches[None] = _Branch(self._plain.derive())
        return self._branches[None].server(warm_ups)

    def _collected(self, job: Job) -> _Branch:
        if job.suite not in self._branches:
            for earlier in [suite for suite in self._branches if suite]:
                self._branches.pop(earlier).close()
            whole = Job(suite=job.suite, root=job.root, import_paths=job.import_paths)
            self._branches[job.suite] = _Branch(self._server(None).derive(encode(whole).decode()))
        return self._branches[job.suite]
