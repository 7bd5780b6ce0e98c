"""Runs a job in the user's terminal, with torch's logs and no limits, so that a debugger works."""

import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from torchcase.execute.launch import WORKER
from torchcase.execute.observation import Observation
from torchcase.execute.supervise import death_by, read_answer, write_job
from torchcase.worker.protocol import Answer, Job

DEFAULT_LOGS = "graph_breaks,recompiles,graph_code"


@dataclass(frozen=True)
class Foreground:
    # The value of TORCH_LOGS. None takes the environment's, or else the default.
    logs: str | None = None

    def run(self, executable: Path, environment: Mapping[str, str], job: Job) -> Observation:
        with tempfile.TemporaryDirectory(prefix="torchcase-") as name:
            write_job(replace(job, foreground=True), Path(name))
            process = subprocess.Popen([executable, WORKER, "debug", name], env=self._variables(environment))
            while process.returncode is None:
                try:
                    process.wait()
                except KeyboardInterrupt:
                    continue  # Ctrl-C reached the debugger too, and is meant for it.
            answer = read_answer(Path(name))
        return Observation(*answer) if answer else Observation(Answer(), death=death_by(process.returncode))

    def _variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        variables = dict(environment)
        variables.pop("PYTHONBREAKPOINT", None)
        inherited = variables.pop("TORCH_LOGS", DEFAULT_LOGS)
        logs = inherited if self.logs is None else self.logs
        # Up to torch 2.3, an empty value is an error.
        return {**variables, "TORCH_LOGS": logs} if logs else variables
