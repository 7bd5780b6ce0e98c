"""Runs a job in the user's terminal, with torch's logs and no limits, so that a debugger works."""

import math
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchcase.execute.launch import start_fresh
from torchcase.execute.observation import Observation
from torchcase.execute.processes import WORKER, Process, Running, Separate, Slot
from torchcase.execute.supervise import Limits, Supervisor
from torchcase.worker.protocol.jobs import Job

DEFAULT_LOGS = "graph_breaks,recompiles,graph_code"


@dataclass(frozen=True)
class Foreground:
    # The value of TORCH_LOGS. None takes the environment's, or else the default.
    logs: str | None = None
    # The one that gets the terminal.
    rank: int = 0

    def run(self, executable: Path, environment: Mapping[str, str], jobs: Sequence[Job]) -> list[Observation]:
        def start(slots: Sequence[Slot]) -> Running:
            processes: list[Process] = [
                _InTerminal(
                    [str(executable), WORKER, "debug", str(slot.folder)], self._variables(environment)
                )
                if rank == self.rank
                else start_fresh(str(executable), environment, slot)
                for rank, slot in enumerate(slots)
            ]
            return Separate(processes)

        # Ctrl-C reaches the debugger too, and is meant for it.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            supervisor = Supervisor(start, lambda: None, Limits(math.inf, 2**63))
            return supervisor.run([replace(job, foreground=n == self.rank) for n, job in enumerate(jobs)])
        finally:
            signal.signal(signal.SIGINT, previous)

    def _variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        variables = dict(environment)
        variables.pop("PYTHONBREAKPOINT", None)
        inherited = variables.pop("TORCH_LOGS", DEFAULT_LOGS)
        logs = inherited if self.logs is None else self.logs
        # Up to torch 2.3, an empty value is an error.
        return {**variables, "TORCH_LOGS": logs} if logs else variables


class _InTerminal:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(command, env=variables)

    def wait(self, seconds: float) -> int | None:
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
