"""Runs jobs on this machine's interpreters, and remembers what it has learnt about them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchcase.case.declaration import Case
from torchcase.case.header_rules import flatten, parse_size
from torchcase.execute import toolchain
from torchcase.execute.launch import WORKER, Launcher
from torchcase.execute.observation import Answer, Observation
from torchcase.execute.supervise import Limits, run_job
from torchcase.interpreters.choice import Interpreter
from torchcase.worker.protocol import Job
from torchcase_reports.formats.results import Environment

# Each launcher's servers hold most of a gigabyte.
_MAX_LAUNCHERS = 3
_TRIVIAL_PROGRAM = str(Path(WORKER).parent / "process" / "trivial_program.py")
_Variables = tuple[tuple[str, str], ...]


class Machine:
    def __init__(
        self, root: Path, import_paths: Sequence[Path], fresh: bool, worker_index: int | None
    ) -> None:
        self._base = Job(root=str(root), import_paths=[str(path) for path in (*import_paths, root)])
        self._fresh = fresh
        self._worker_index = worker_index
        self._launchers: dict[tuple[Interpreter, _Variables], Launcher] = {}
        self._answers: dict[tuple[Interpreter, _Variables, str], Observation] = {}
        self._vector_isa: dict[Interpreter, str] = {}

    def prepare(self, interpreter: Interpreter, modes: Iterable[str] = ()) -> None:
        self._launcher(interpreter, ()).prepare(modes)

    def facts(self, interpreter: Interpreter, device: str = "cpu", packages: Iterable[str] = ()) -> Answer:
        job = replace(self._base, device=device, packages=sorted(packages), warm=False)
        observation = self._ask_once(interpreter, (), job)
        if observation.death:
            return Answer(error=f"while looking for {device}, {observation.death.cause}")
        return observation.answer

    def environment(self, interpreter: Interpreter) -> Environment:
        facts = self.facts(interpreter)
        compiler = toolchain.compiler_version(toolchain.find_compiler(os.environ))
        isa = self._vector_isa.get(interpreter, "")
        return Environment(interpreter.label, facts.torch, facts.python, facts.platform, compiler, isa)

    def job(self, case: Case, interpreter: Interpreter, mode: str, device: str) -> Job:
        header = case.header
        return replace(
            self._base,
            case=str(case.path),
            mode=mode,
            device=device,
            gpu=self._gpu(interpreter) if device == "cuda" else "",
            compile=header.compile,
            # Eager does not read them, and importing the compiler to set them would take a second.
            config={} if mode == "eager" else flatten(header.config),
            grad=header.grad,
            warm=mode != "eager" or case.imports_compiler,
        )

    def run(self, case: Case, interpreter: Interpreter, job: Job) -> Observation:
        header = case.header
        limits = Limits(header.timeout, parse_size(header.memory) if header.memory else None)
        observation = run_job(
            self._launcher(interpreter, variables_of(case)), job, limits, header.expect.stdout
        )
        if observation.answer.vector_isa and not (header.config or header.env):
            self._vector_isa.setdefault(interpreter, observation.answer.vector_isa)
        return observation

    def run_trivial_program(
        self,
        interpreter: Interpreter,
        mode: str,
        device: str,
        variables: _Variables = (),
        config: Mapping[str, object] | None = None,
    ) -> Observation:
        job = replace(self._base, case=_TRIVIAL_PROGRAM, mode=mode, device=device, config=dict(config or {}))
        return self._ask_once(interpreter, variables, job)

    def setback(self, interpreter: Interpreter) -> str:
        return self._launcher(interpreter, ()).setback

    def close(self) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()

    def _ask_once(self, interpreter: Interpreter, variables: _Variables, job: Job) -> Observation:
        key = (interpreter, variables, repr(job))
        if key not in self._answers:
            self._answers[key] = run_job(self._launcher(interpreter, variables), job, Limits())
        return self._answers[key]

    def _launcher(self, interpreter: Interpreter, variables: _Variables) -> Launcher:
        """Variables that torch reads at import are fixed in a server, so each set of them gets its own."""
        key = (interpreter, variables)
        launcher = self._launchers.pop(key, None)
        if launcher is None:
            environment = toolchain.worker_environment(interpreter.executable, dict(variables))
            launcher = Launcher(interpreter.executable, environment, self._fresh)
        if len(self._launchers) >= _MAX_LAUNCHERS:
            oldest = min(self._launchers, key=lambda other: other == (interpreter, ()))
            self._launchers.pop(oldest).close()
        self._launchers[key] = launcher
        return launcher

    def _gpu(self, interpreter: Interpreter) -> str:
        count = self.facts(interpreter, "cuda").device_count
        return gpu_for_worker(self._worker_index, count, os.environ.get("CUDA_VISIBLE_DEVICES"))


def variables_of(case: Case) -> _Variables:
    return tuple(sorted((name, str(value)) for name, value in case.header.env.items()))


def gpu_for_worker(index: int | None, count: int, visible: str | None) -> str:
    """The worker's value of CUDA_VISIBLE_DEVICES, or empty to leave it alone."""
    if index is None or count < 2:
        return ""
    return visible.split(",")[index % count].strip() if visible else str(index % count)
