"""Runs a cell's processes to their end, within their limits of time and memory."""

import contextlib
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from torchcase.execute import disk
from torchcase.execute.activity import Phase
from torchcase.execute.job_process import JobProcess
from torchcase.execute.observation import Death, Observation
from torchcase.execute.processes import BOOT_SECONDS, JobIO, RunningJobs, ServerLost
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.files import no_room_in
from torchcase.worker.protocol.jobs import Job

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 10.0
# A rank is idle if it uses less than this share of a core for this long.
_IDLE_SECONDS = 0.4
_IDLE_SHARE = 0.08
_PARENT = os.getppid()


@dataclass(frozen=True)
class Limits:
    seconds: float = BOOT_SECONDS
    # None leaves a quarter of the machine's memory free.
    memory: int | None = None


@dataclass(frozen=True)
class Supervisor:
    """Starts jobs with `start`, polls their processes, and ends them."""

    start: Callable[[Sequence[JobIO]], RunningJobs]
    # Closes the servers, after which `start` makes new ones.
    reset_servers: Callable[[], None]
    limits: Limits = Limits()
    expected_text: str | None = None
    # Gets the content of the processes' `READINGS_FILE`.
    on_readings: Callable[[bytes], None] | None = None
    on_phase: Callable[[Phase], None] = lambda phase: None

    def run(self, jobs: Sequence[Job]) -> list[Observation]:
        """Runs one job, or one for each rank, and returns an observation of each."""
        # The server's death is not this job's fault, unless it happens again.
        for _ in range(2):
            try:
                with _with_port(jobs) as placed:
                    return self._attempt(placed)
            except ServerLost:
                self.reset_servers()
            except OSError as error:
                if sign := no_room_in(str(error)):
                    raise disk.no_room(sign) from None
                raise
        return [Observation(Answer(), death=Death("server")) for _ in jobs]

    def _attempt(self, jobs: Sequence[Job]) -> list[Observation]:
        with tempfile.TemporaryDirectory(prefix="torchcase-", ignore_cleanup_errors=True) as name:
            with contextlib.ExitStack() as streams:
                processes = []
                for rank, job in enumerate(jobs):
                    processes.append(JobProcess(Path(name, str(rank)), job, self.expected_text))
                    streams.callback(processes[-1].close)
                self.on_phase(Phase.STARTING)
                streams.callback(self.on_phase, Phase.ENDED)
                try:
                    running = self.start([process.io for process in processes])
                    try:
                        self._poll_until_done(running, processes)
                    finally:
                        running.kill()
                except BaseException:
                    # An interrupted exchange leaves the server out of step with us.
                    self.reset_servers()
                    raise
            readings = b"".join(process.readings() for process in processes)
            observations = [process.observation(self.limits.memory) for process in processes]
        # This waits until the job's own files are gone, so that `--watch` does not track them.
        if self.on_readings:
            self.on_readings(readings)
        return observations

    def _poll_until_done(self, running: RunningJobs, processes: Sequence[JobProcess]) -> None:
        memory = self.limits.memory or psutil.virtual_memory().total * 3 // 4 // len(processes)
        deadline, has_begun, grace = time.monotonic() + BOOT_SECONDS, False, _GracePeriod()
        while any(process.is_pending for process in processes):
            for process, status in zip(processes, running.statuses(_POLL_SECONDS), strict=True):
                if process.is_pending:
                    process.check(status, memory)
            self.on_phase(processes[0].phase)
            if "PYTEST_XDIST_WORKER" in os.environ and os.getppid() != _PARENT:
                # The run was killed. Left alone, an xdist worker would go on for a quarter of a minute.
                raise KeyboardInterrupt
            pending = [process for process in processes if process.is_pending]
            # The time limit counts from when every process has begun its job.
            if not has_begun and all(process.has_begun for process in pending):
                deadline, has_begun = time.monotonic() + self.limits.seconds, True
            has_failed = any(process.has_failed for process in processes)
            is_in_grace = has_begun and has_failed and pending
            if time.monotonic() > deadline or (is_in_grace and grace.is_over(pending)):
                death = Death("left") if has_failed else Death("timeout", f"{self.limits.seconds:g}")
                for process in pending:
                    process.abandon(death)
        _wait_for_stacks(processes)


class _GracePeriod:
    """Decides when to stop waiting for the other ranks after one has failed.

    They go on while they are busy, up to a limit. So a fault that all of them have is reported for all,
    whichever meets it first.
    """

    def __init__(self) -> None:
        self._began = self._looked = 0.0
        self._used: dict[JobProcess, float] = {}

    def is_over(self, left: Sequence[JobProcess]) -> bool:
        now = time.monotonic()
        self._began = self._began or now
        if now - self._looked < _IDLE_SECONDS:
            return False
        used, allowed = {one: one.cpu_seconds() for one in left}, _IDLE_SHARE * (now - self._looked)
        is_idle = all(one in self._used and abs(used[one] - self._used[one]) < allowed for one in left)
        self._used, self._looked = used, now
        return is_idle or now - self._began > _GRACE_SECONDS


def _wait_for_stacks(processes: Sequence[JobProcess]) -> None:
    asked = [one for one in processes if one.ending and one.ending.kind in ("timeout", "memory", "left")]
    for _ in range(10 if asked else 0):
        time.sleep(_POLL_SECONDS)
        if all(process.has_stack for process in asked):
            break


@contextlib.contextmanager
def _with_port(jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
    """Gives the jobs of ranks a free port to meet on, and reserves it meanwhile.

    The port is bound but not listening: rank 0 can still listen there, and no other cell gets it.
    """
    if not jobs[0].rank:
        yield jobs
        return
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        yield [replace(job, rank=job.rank and replace(job.rank, port=port)) for job in jobs]
