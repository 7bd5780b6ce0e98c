"""Runs a job in the user's terminal, with torch's logs and no limits, so that a debugger works."""

import math
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchcase.execute.launch import start_fresh
from torchcase.execute.observation import Observation
from torchcase.execute.processes import WORKER, JobIO, RunningJobs, Subprocess, SubprocessJobs
from torchcase.execute.supervise import Limits, Supervisor
from torchcase.worker.protocol.jobs import Job

DEFAULT_LOGS = "graph_breaks,recompiles,graph_code"


@dataclass(frozen=True)
class Foreground:
    """The options of `torchcase debug`, and the run of a cell's jobs under them."""

    # The value of TORCH_LOGS. None takes the environment's, or else the default.
    logs: str | None = None
    # The rank that gets the terminal.
    rank: int = 0

    def run(self, executable: Path, environment: Mapping[str, str], jobs: Sequence[Job]) -> list[Observation]:
        def start(ios: Sequence[JobIO]) -> RunningJobs:
            processes = [
                Subprocess([str(executable), WORKER, "debug", str(io.folder)], self._variables(environment))
                if rank == self.rank
                else start_fresh(str(executable), environment, io)
                for rank, io in enumerate(ios)
            ]
            return SubprocessJobs(processes)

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
