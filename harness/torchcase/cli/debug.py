"""Run one cell in the foreground, with torch's logs. `breakpoint()` works, and an exception opens pdb."""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from torchcase.cli.one_cell import named_cell, named_interpreter
from torchcase.execute.launch import WORKER
from torchcase.execute.machine import Machine, variables_of
from torchcase.execute.observation import Answer, Death, Observation
from torchcase.execute.supervise import describe_exit, read_answer, write_job
from torchcase.execute.toolchain import worker_environment
from torchcase.judge.engine import Engine
from torchcase.modes.names import EAGER
from torchcase.plan.cells import Planned
from torchcase.show.cell_text import explanation, heading
from torchcase.worker.protocol import Job
from torchcase_reports.formats.results import Cell

DEFAULT_LOGS = "graph_breaks,recompiles,graph_code"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cell", metavar="CELL", help="PATH::MODE-DEVICE, as in cases/a.py::compile.inductor-cpu"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--python", metavar="EXE", help="run it under this interpreter")
    where.add_argument("--torch", metavar="VERSION", help="run it under this release")
    parser.add_argument("--provider", choices=("uv", "conda"), help="what builds the --torch environment")
    parser.add_argument("--logs", metavar="NAMES", help=f"the value of TORCH_LOGS (default: {DEFAULT_LOGS})")


def execute(options: argparse.Namespace) -> int:
    project, case, cell = named_cell(options.cell)
    planned = Planned(case, cell.mode, cell.device, named_interpreter(options, case, project))
    machine = Machine(project.root, _pytest_pythonpath(project.root), fresh=False, worker_index=None)
    try:
        engine = Engine(machine)
        result = engine.obstacle(planned) or _debug(engine, planned, options.logs)
    finally:
        machine.close()
    print(f"\n{result.verdict.upper()} {heading(result)}")
    print("\n".join(f"  {line}" for line in explanation(result).splitlines()))
    return int(result.fails_run)


def _debug(engine: Engine, planned: Planned, logs: str | None) -> Cell:
    trial = engine.trial(planned)
    if planned.mode != EAGER and not trial.has_reference:
        print("eager gives no reference, so this is the eager cell:")
        planned = replace(planned, mode=EAGER)
    variables = worker_environment(planned.interpreter.executable, dict(variables_of(planned.case)))
    variables["TORCH_LOGS"] = variables.get("TORCH_LOGS", DEFAULT_LOGS) if logs is None else logs
    # Up to torch 2.3, an empty value is an error.
    variables = {name: value for name, value in variables.items() if value or name != "TORCH_LOGS"}
    variables.pop("PYTHONBREAKPOINT", None)
    observation = _in_foreground(planned, replace(trial.job(planned.mode), foreground=True), variables)
    return engine.conclude(planned, trial.examine(planned.mode, observation))


def _in_foreground(planned: Planned, job: Job, variables: dict[str, str]) -> Observation:
    with tempfile.TemporaryDirectory(prefix="torchcase-") as name:
        write_job(job, Path(name))
        process = subprocess.Popen([planned.interpreter.executable, WORKER, "debug", name], env=variables)
        while process.returncode is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                continue  # Ctrl-C reached the debugger too, and is meant for it.
        answer = read_answer(Path(name))
    if answer is None:
        return Observation(Answer(), death=Death("crash", describe_exit(process.returncode), "", 0, ""))
    return Observation(*answer)


def _pytest_pythonpath(root: Path) -> list[Path]:
    """Asks pytest itself, which knows all the files that the setting may stand in."""
    import pytest

    found: list[Path] = []

    class Reader:
        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int:
            found.extend(config.getini("pythonpath"))
            return 0

    pytest.main([str(root), f"--rootdir={root}", "--noconftest"], plugins=[Reader()])
    return found
