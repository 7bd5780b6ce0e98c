"""Chooses where a job's process comes from: which fork server, or a new interpreter.

The servers form a tree. The plain one has imported only torch. From it is forked a group of servers for each
device, and one for the project's own tests. When servers keep dying, jobs fall back to the plain one, and
then to a new interpreter each.
"""

import contextlib
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from torchcase.execute.processes import (
    WORKER,
    BackgroundWorker,
    ForkServer,
    JobIO,
    RunningJobs,
    ServerLost,
    SubprocessJobs,
)
from torchcase.modes import mode_named
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.jobs import Job, Preload, ProgramJob, TestSuite
from torchcase.worker.protocol.server import ServerRequest, ServerSetup

# macOS frameworks are not safe after a fork, and Windows has none.
FORK_IS_SAFE = sys.platform == "linux"
# How many preloaded servers a group keeps. Each takes only the memory that its own modules add.
_MAX_PRELOADED = 8


class _ServerGroup:
    """The servers for one device or one test suite.

    The first has imported the compiler. A fork of it has also warmed up by compiling a small program, and
    forks of either have imported the modules that cases ask to preload.
    """

    def __init__(self, imported: ForkServer) -> None:
        self._imported = imported
        self._warm: ForkServer | None = None
        self._warmed: set[str] = set()
        # By setup and by the number of their parent's warm-ups, the least recently used first.
        self._preloaded: dict[tuple[ServerSetup, int], ForkServer] = {}

    def server(self, warm_ups: set[str], preloading: ServerSetup | None = None) -> ForkServer:
        parent = self._warmed_up(warm_ups) if warm_ups else self._imported
        if preloading is None:
            return parent
        key = preloading, len(self._warmed) if warm_ups else 0
        server = self._preloaded.pop(key) if key in self._preloaded else parent.derive(preloading)
        self._preloaded[key] = server
        if len(self._preloaded) > _MAX_PRELOADED:
            self._preloaded.pop(next(iter(self._preloaded))).close()
        return server

    def close_preloaded(self, server: ForkServer | None = None) -> None:
        """Closes this server, which has preloaded modules, or else all such servers."""
        for key in [key for key, one in self._preloaded.items() if server in (None, one)]:
            self._preloaded.pop(key).close()

    def close(self) -> None:
        self.close_preloaded()
        for server in filter(None, (self._warm, self._imported)):
            server.close()

    def _warmed_up(self, warm_ups: set[str]) -> ForkServer:
        self._warm = self._warm or self._imported.derive(ServerSetup())
        if missing := sorted(warm_ups - self._warmed):
            self._warm.send(ServerRequest(warm=tuple(mode_named(name).recipe_with({}) for name in missing)))
            self._warmed |= warm_ups
        return self._warm


class Launcher:
    """Starts jobs for one interpreter under one set of environment variables."""

    def __init__(self, executable: Path, variables: Mapping[str, str], fresh: bool) -> None:
        self._executable = str(executable)
        self._variables = variables
        self._forks = FORK_IS_SAFE and not fresh
        # Whether a server survives importing the compiler, for the CPU and for other devices.
        self._may_import_compiler = {"cpu": True, "other": True}
        # Why cells are slower than they should be, if they are.
        self.fallback_reason = ""
        self._process: BackgroundWorker | None = None
        self._plain: ForkServer | None = None
        # By test suite, or for cases by the device and the GPU that they see.
        self._groups: dict[TestSuite | tuple[str, str], _ServerGroup] = {}
        # The suites that no server can collect and then fork, and why.
        self.unforkable: dict[TestSuite, str] = {}
        # The modules that no server can preload, each with a device, and why.
        self.not_preloaded: dict[tuple[str, str], str] = {}

    def prepare(self, modes: Iterable[Mode] = ()) -> None:
        """Starts the servers that these modes will need, without waiting for them."""
        if not self._forks:
            return
        warm_ups = {name for mode in modes for name in mode.warm_ups}
        with contextlib.suppress(ServerLost):
            if warm_ups and self._may_import_compiler["cpu"]:
                self._group_for_cases(Job()).server(warm_ups)
            else:
                self._plain_server()

    def start(self, ios: Sequence[JobIO], job: Job, warm_ups: Sequence[str]) -> RunningJobs:
        """Starts a process for each of `ios`. `job` is any of their jobs, which all need the same server."""
        kind = "cpu" if job.device == "cpu" else "other"
        wanted = set(warm_ups) if kind == "cpu" else set()
        may_fork_warm = self._forks and job.warm and kind == "cpu"
        if may_fork_warm and job.suite and job.suite not in self.unforkable:
            try:
                return self._group_for_tests(job).server(wanted).start(ios)
            except ServerLost as loss:
                self.close()
                self.unforkable[job.suite] = str(loss)
        losses = 0
        while self._forks:
            # A test then collects for itself, and a conftest.py must come before the compiler.
            imports_compiler = job.warm and self._may_import_compiler[kind] and not job.suite
            try:
                if imports_compiler:
                    return self._start_with_compiler(ios, job, wanted)
                return self._plain_server().start(ios)
            except ServerLost as loss:
                self.close()
                losses += 1
                # One loss may be an accident. After a second, do without the compiler, then without forking.
                if losses < 2:
                    continue
                self.fallback_reason = str(loss)
                if imports_compiler:
                    self._may_import_compiler[kind] = False
                else:
                    self._forks = False
        return SubprocessJobs([start_fresh(self._executable, self._variables, io) for io in ios])

    def forget_preloaded(self) -> None:
        for group in self._groups.values():
            group.close_preloaded()
        self.not_preloaded.clear()

    def close(self) -> None:
        while self._groups:
            self._groups.popitem()[1].close()
        if self._plain:
            self._plain.close()
        if self._process:
            self._process.kill()
        self._process = self._plain = None

    def _start_with_compiler(self, ios: Sequence[JobIO], job: Job, warm_ups: set[str]) -> RunningJobs:
        group, lost = self._group_for_cases(job), {}
        while isinstance(job, ProgramJob) and (modules := self._preloadable(job)):
            server = group.server(warm_ups, _preloading(job, modules))
            try:
                return server.start(ios)
            except ServerLost as loss:
                group.close_preloaded(server)
                if not loss.module:
                    why = "its import ended the server, or outlasted `timeout`"
                    lost = {(name, job.device): why for name in modules}
                    break
                self.not_preloaded[loss.module, job.device] = str(loss)
        running = group.server(warm_ups).start(ios)
        # Only now is it clear that the modules were at fault, and not the server's parent.
        self.not_preloaded |= lost
        return running

    def _preloadable(self, job: ProgramJob) -> list[str]:
        return [name for name in job.preload.modules if (name, job.device) not in self.not_preloaded]

    def _plain_server(self) -> ForkServer:
        if self._plain is None:
            self._plain = ForkServer()
            with self._plain.server_end as end:
                command = [self._executable, WORKER, "serve", str(end.fileno())]
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._process = BackgroundWorker(command, self._variables, pass_fds=[end.fileno()], **quiet)
        return self._plain

    def _group_for_cases(self, job: Job) -> _ServerGroup:
        key = job.device, job.gpu
        if key not in self._groups:
            setup = ServerSetup(device=job.device, gpu=job.gpu)
            self._groups[key] = _ServerGroup(self._plain_server().derive(setup))
        return self._groups[key]

    def _group_for_tests(self, job: Job) -> _ServerGroup:
        assert job.suite is not None
        if job.suite not in self._groups:
            for earlier in [key for key in self._groups if isinstance(key, TestSuite)]:
                self._groups.pop(earlier).close()
            setup = ServerSetup(job.project, suite=job.suite)
            self._groups[job.suite] = _ServerGroup(self._plain_server().derive(setup))
        return self._groups[job.suite]


def start_fresh(executable: str, variables: Mapping[str, str], io: JobIO) -> BackgroundWorker:
    command = [executable, WORKER, "job", str(io.folder)]
    return BackgroundWorker(command, variables, stdout=io.stdout, stderr=io.stderr)


def _preloading(job: ProgramJob, modules: Sequence[str]) -> ServerSetup:
    """Returns the setup of a server that preloads these modules.

    Cases in any folder share that server, unless a module lies beside them.
    """
    folder = Path(job.case).parent
    names = (folder / module.partition(".")[0] for module in modules)
    is_beside = any(path.is_dir() or path.with_suffix(".py").exists() for path in names)
    preload = Preload(tuple(modules), job.preload.timeout)
    return ServerSetup(job.project, job.device, job.gpu, None, preload, str(folder) if is_beside else "")
