"""Chooses where a job's process comes from: which fork server, or a new interpreter."""

import contextlib
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from torchcase.execute.processes import WORKER, Fresh, Running, Separate, Server, ServerLost, Slot
from torchcase.modes import mode_named
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.jobs import Job, Preload, ProgramJob, TestSuite
from torchcase.worker.protocol.server import ServerRequest, ServerSetup

# macOS frameworks are not safe after a fork, and Windows has none.
FORK_IS_SAFE = sys.platform == "linux"
# Of one branch. Each holds only what its own modules add.
_MAX_PRELOADED = 8


class _Branch:
    """A server that has imported the compiler, the one forked from it that has warmed up, and their forks
    that have preloaded.
    """

    def __init__(self, imported: Server) -> None:
        self._imported = imported
        self._warm: Server | None = None
        self._warmed: set[str] = set()
        # By its setup, and by how warm its parent was.
        self._preloaded: dict[tuple[ServerSetup, int], Server] = {}

    def server(self, warm_ups: set[str], preloading: ServerSetup | None = None) -> Server:
        parent = self._warmed_up(warm_ups) if warm_ups else self._imported
        if preloading is None:
            return parent
        key = preloading, len(self._warmed) if warm_ups else 0
        self._preloaded[key] = (
            self._preloaded.pop(key) if key in self._preloaded else parent.derive(preloading)
        )
        if len(self._preloaded) > _MAX_PRELOADED:
            self._preloaded.pop(next(iter(self._preloaded))).close()
        return self._preloaded[key]

    def drop(self, server: Server | None = None) -> None:
        """One that has preloaded, or all of those."""
        for key in [key for key, one in self._preloaded.items() if server in (None, one)]:
            self._preloaded.pop(key).close()

    def close(self) -> None:
        self.drop()
        for server in filter(None, (self._warm, self._imported)):
            server.close()

    def _warmed_up(self, warm_ups: set[str]) -> Server:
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
        self._may_warm = True
        self._gpus_may_import = True
        # Why cells are slower than they should be, if they are.
        self.setback = ""
        self._process: Fresh | None = None
        self._plain: Server | None = None
        # By a suite, or for cases by the device and the GPU that they see.
        self._branches: dict[TestSuite | tuple[str, str], _Branch] = {}
        # The suites that no server can collect and then fork, and why.
        self.unforkable: dict[TestSuite, str] = {}
        # Likewise the modules that none can preload, each with a device.
        self.not_preloaded: dict[tuple[str, str], str] = {}

    def prepare(self, modes: Iterable[Mode] = ()) -> None:
        """Returns at once; the servers get ready in the background."""
        warm_ups = {name for mode in modes for name in mode.warm_ups}
        with contextlib.suppress(ServerLost):
            if self._forks and warm_ups and self._may_warm:
                self._branch(Job()).server(warm_ups)
            elif self._forks:
                self._plain_server()

    def start(self, slots: Sequence[Slot], job: Job, warm_ups: Sequence[str]) -> Running:
        """`job` is that of any of the slots."""
        wanted = set(warm_ups) if job.device == "cpu" else set()
        if (
            job.suite
            and job.device == "cpu"
            and job.warm
            and self._forks
            and job.suite not in self.unforkable
        ):
            try:
                return self._collected(job).server(wanted).start(slots)
            except ServerLost as loss:
                self.close()
                self.unforkable[job.suite] = str(loss)
        losses = 0
        while self._forks:
            # A test then collects for itself, and a conftest.py must come before the compiler.
            may_import = self._may_warm if job.device == "cpu" else self._gpus_may_import
            imports_compiler = job.warm and may_import and not job.suite
            try:
                if imports_compiler:
                    return self._start_in_branch(slots, job, wanted)
                return self._plain_server().start(slots)
            except ServerLost as loss:
                self.close()
                losses += 1
                self.setback = str(loss) if losses >= 2 else self.setback
                # One loss may be an accident. After a second, do without the compiler, then without forking.
                if losses >= 2 and not imports_compiler:
                    self._forks = False
                elif losses >= 2 and job.device == "cpu":
                    self._may_warm = False
                elif losses >= 2:
                    self._gpus_may_import = False
        return Separate([start_fresh(self._executable, self._variables, slot) for slot in slots])

    def forget_preloaded(self) -> None:
        for branch in self._branches.values():
            branch.drop()
        self.not_preloaded.clear()

    def close(self) -> None:
        while self._branches:
            self._branches.popitem()[1].close()
        if self._plain:
            self._plain.close()
        if self._process:
            self._process.kill()
        self._process = self._plain = None

    def _start_in_branch(self, slots: Sequence[Slot], job: Job, warm_ups: set[str]) -> Running:
        branch, lost = self._branch(job), {}
        while isinstance(job, ProgramJob) and (modules := self._preloadable(job)):
            server = branch.server(warm_ups, _preloading(job, modules))
            try:
                return server.start(slots)
            except ServerLost as loss:
                branch.drop(server)
                if not loss.module:
                    lost = {
                        (name, job.device): "its import ended the server, or outlasted `timeout`"
                        for name in modules
                    }
                    break
                self.not_preloaded[loss.module, job.device] = str(loss)
        running = branch.server(warm_ups).start(slots)
        # Only now is it clear that the modules were at fault, and not the server's parent.
        self.not_preloaded |= lost
        return running

    def _preloadable(self, job: ProgramJob) -> list[str]:
        return [name for name in job.preload.modules if (name, job.device) not in self.not_preloaded]

    def _plain_server(self) -> Server:
        if self._plain is None:
            self._plain = Server()
            with self._plain.far_end as end:
                command = [self._executable, WORKER, "serve", str(end.fileno())]
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._process = Fresh(command, self._variables, pass_fds=[end.fileno()], **quiet)
        return self._plain

    def _branch(self, job: Job) -> _Branch:
        key = job.device, job.gpu
        if key not in self._branches:
            self._branches[key] = _Branch(
                self._plain_server().derive(ServerSetup(device=job.device, gpu=job.gpu))
            )
        return self._branches[key]

    def _collected(self, job: Job) -> _Branch:
        assert job.suite is not None
        if job.suite not in self._branches:
            for earlier in [key for key in self._branches if isinstance(key, TestSuite)]:
                self._branches.pop(earlier).close()
            self._branches[job.suite] = _Branch(
                self._plain_server().derive(ServerSetup(job.project, suite=job.suite))
            )
        return self._branches[job.suite]


def start_fresh(executable: str, variables: Mapping[str, str], slot: Slot) -> Fresh:
    command = [executable, WORKER, "job", str(slot.folder)]
    return Fresh(command, variables, stdout=slot.stdout, stderr=slot.stderr)


def _preloading(job: ProgramJob, modules: Sequence[str]) -> ServerSetup:
    """Cases in any folder share the server, unless a module lies beside them."""
    folder = Path(job.case).parent
    names = (folder / module.partition(".")[0] for module in modules)
    is_beside = any(path.is_dir() or path.with_suffix(".py").exists() for path in names)
    preload = Preload(tuple(modules), job.preload.timeout)
    return ServerSetup(job.project, job.device, job.gpu, None, preload, str(folder) if is_beside else "")
