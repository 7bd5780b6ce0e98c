"""Runs a cell's processes to their end, within their limits."""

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
from torchcase.execute.job_process import Attendant
from torchcase.execute.observation import Death, Observation
from torchcase.execute.processes import BOOT_SECONDS, Running, ServerLost, Slot
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.files import no_room_in
from torchcase.worker.protocol.jobs import Job

_POLL_SECONDS = 0.02
# After one rank has failed, the others go on only while they are busy. So a fault that all of them have is
# reported for all, whichever meets it first.
_GRACE_SECONDS = 10.0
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
    start: Callable[[Sequence[Slot]], Running]
    # Closes the servers, after which `start` makes new ones.
    start_over: Callable[[], None]
    limits: Limits = Limits()
    expected_text: str | None = None
    # Gets the content of the processes' `READINGS_FILE`.
    on_readings: Callable[[bytes], None] | None = None

    def run(self, jobs: Sequence[Job]) -> list[Observation]:
        """One job, or one for each rank."""
        # The server's death is not this job's fault, unless it happens again.
        for _ in range(2):
            try:
                with _with_port(jobs) as placed:
                    return self._attempt(placed)
            except ServerLost:
                self.start_over()
            except OSError as error:
                if sign := no_room_in(str(error)):
                    raise disk.no_room(sign) from None
                raise
        return [Observation(Answer(), death=Death("server")) for _ in jobs]

    def _attempt(self, jobs: Sequence[Job]) -> list[Observation]:
        with tempfile.TemporaryDirectory(prefix="torchcase-", ignore_cleanup_errors=True) as name:
            with contextlib.ExitStack() as streams:
                attendants = [
                    streams.enter_context(
                        contextlib.closing(Attendant(Path(name, str(n)), job, self.expected_text))
                    )
                    for n, job in enumerate(jobs)
                ]
                try:
                    running = self.start([attendant.slot for attendant in attendants])
                    try:
                        self._watch(running, attendants)
                    finally:
                        running.kill()
                except BaseException:
                    # An interrupted exchange leaves the server out of step with us.
                    self.start_over()
                    raise
            readings = b"".join(attendant.readings() for attendant in attendants)
            observations = [attendant.observation(self.limits.memory) for attendant in attendants]
        # Only now, when the job's own files are gone.
        if self.on_readings:
            self.on_readings(readings)
        return observations

    def _watch(self, running: Running, attendants: Sequence[Attendant]) -> None:
        memory = self.limits.memory or psutil.virtual_memory().total * 3 // 4 // len(attendants)
        deadline, has_begun, grace = time.monotonic() + BOOT_SECONDS, False, _Grace()
        while any(attendant.is_open for attendant in attendants):
            for attendant, status in zip(attendants, running.statuses(_POLL_SECONDS), strict=True):
                if attendant.is_open:
                    attendant.check(status, memory)
            if "PYTEST_XDIST_WORKER" in os.environ and os.getppid() != _PARENT:
                # The run was killed. Left alone, an xdist worker would go on for a quarter of a minute.
                raise KeyboardInterrupt
            if not has_begun and all(one.process or not one.is_open for one in attendants):
                deadline, has_begun = time.monotonic() + self.limits.seconds, True
            left = [attendant for attendant in attendants if attendant.is_open]
            has_failed = any(attendant.has_failed for attendant in attendants)
            if time.monotonic() > deadline or (left and has_failed and has_begun and grace.is_over(left)):
                for attendant in left:
                    attendant.give_up(
                        Death("left") if has_failed else Death("timeout", f"{self.limits.seconds:g}")
                    )
        _wait_for_stacks(attendants)


class _Grace:
    def __init__(self) -> None:
        self._began = self._looked = 0.0
        self._used: dict[Attendant, float] = {}

    def is_over(self, left: Sequence[Attendant]) -> bool:
        now = time.monotonic()
        self._began = self._began or now
        if now - self._looked < _IDLE_SECONDS:
            return False
        used, allowed = {one: one.cpu_seconds() for one in left}, _IDLE_SHARE * (now - self._looked)
        is_idle = all(one in self._used and abs(used[one] - self._used[one]) < allowed for one in left)
        self._used, self._looked = used, now
        return is_idle or now - self._began > _GRACE_SECONDS


def _wait_for_stacks(attendants: Sequence[Attendant]) -> None:
    asked = [one for one in attendants if one.ending and one.ending.kind in ("timeout", "memory", "left")]
    for _ in range(10 if asked else 0):
        time.sleep(_POLL_SECONDS)
        if all(attendant.has_stack for attendant in asked):
            break


@contextlib.contextmanager
def _with_port(jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
    """Bound but not listening: rank 0 can still listen there, and the system gives it to no other cell."""
    if not jobs[0].rank:
        yield jobs
        return
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        yield [replace(job, rank=job.rank and replace(job.rank, port=port)) for job in jobs]
