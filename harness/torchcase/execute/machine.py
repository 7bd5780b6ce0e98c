"""Runs jobs on this machine's interpreters, and remembers what it has learnt about them."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from torchcase.case.declaration import Case
from torchcase.case.header_rules import flatten, parse_size
from torchcase.execute import toolchain
from torchcase.execute.foreground import Foreground
from torchcase.execute.launch import WORKER, Launcher
from torchcase.execute.observation import Observation
from torchcase.execute.supervise import Limits, run_job
from torchcase.interpreters.choice import Interpreter
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Answer, Flaw, Job, Listing, TestSuite
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, Environment

# Each launcher's servers hold most of a gigabyte.
_MAX_LAUNCHERS = 3
_TRIVIAL_PROGRAM = str(Path(WORKER).parent / "process" / "trivial_program.py")
_Variables = tuple[tuple[str, str], ...]


class Machine:
    def __init__(
        self,
        root: Path,
        import_paths: Sequence[Path] = (),
        fresh: bool = False,
        worker_index: int | None = None,
    ) -> None:
        self._base = Job(root=str(root), import_paths=tuple(str(path) for path in (*import_paths, root)))
        self._fresh = fresh
        self._worker_index = worker_index
        self._launchers: dict[tuple[Interpreter, _Variables], Launcher] = {}
        self._answers: dict[tuple[Interpreter, _Variables, str], Observation] = {}
        self._vector_isa: dict[Interpreter, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def prepare(self, interpreter: Interpreter, modes: Iterable[Mode] = ()) -> None:
        self._launcher(interpreter, ()).prepare(modes)

    def facts(self, interpreter: Interpreter, device: str = "cpu", packages: Iterable[str] = ()) -> Answer:
        job = replace(self._base, device=device, packages=tuple(sorted(packages)), warm=False)
        observation = self._ask_once(interpreter, (), job)
        if observation.death:
            return Answer(flaw=Flaw(f"while looking for {device}, {observation.death.cause}"))
        return observation.answer

    def listing(self, interpreter: Interpreter, suite: TestSuite, env: Mapping[str, str | int]) -> Listing:
        """Raises UserError."""
        observation = self._ask_once(interpreter, _variables(env), replace(self._base, suite=suite))
        if observation.death:
            raise UserError(
                f"while pytest collected the tests, {observation.death.cause}.\n{observation.output}".strip()
            )
        if observation.answer.flaw:
            raise UserError(observation.answer.flaw.message)
        assert observation.answer.listing is not None
        return observation.answer.listing

    def why_unforkable(self, interpreter: Interpreter, suite: TestSuite, env: Mapping[str, str | int]) -> str:
        return self._launcher(interpreter, _variables(env)).unforkable.get(suite, "")

    def environment(self, interpreter: Interpreter) -> Environment:
        facts = self.facts(interpreter).facts
        compiler = toolchain.compiler_version(toolchain.find_compiler(os.environ))
        isa = self._vector_isa.get(interpreter, "")
        return Environment(interpreter.label, facts.torch, facts.python, facts.platform, compiler, isa)

    def job(self, case: Case, interpreter: Interpreter, mode: Mode, device: str) -> Job:
        header = case.header
        return replace(
            self._base,
            case=case.name if case.suite else str(case.path),
            params=dict(case.combination.values),
            is_script=header.script,
            suite=case.suite,
            keeps_sites=not header.script and set(header.modes) <= {EAGER},
            recipe=mode.recipe_with(header.compile),
            device=device,
            gpu=self._gpu(interpreter) if device == "cuda" else "",
            # Eager does not read them, and importing the compiler to set them would take a second.
            config={} if mode.is_eager else flatten(header.config),
            grad=header.grad,
            warm=not mode.is_eager or case.imports_compiler,
        )

    def run(
        self, case: Case, interpreter: Interpreter, mode: Mode, job: Job, foreground: Foreground | None = None
    ) -> Observation:
        header, variables = case.header, _variables(case.header.env)
        limits = Limits(header.timeout, parse_size(header.memory) if header.memory else None)

        def in_background(job: Job) -> Observation:
            launcher = self._launcher(interpreter, variables)
            return run_job(launcher, job, mode.warm_ups, limits, header.expect.stdout)

        def observed(job: Job) -> Observation:
            if foreground is None:
                return in_background(job)
            environment = toolchain.worker_environment(interpreter.executable, dict(variables))
            return foreground.run(interpreter.executable, environment, job)

        observation = _second_run(job, in_background, observed) if mode.is_second_run else observed(job)
        if observation.answer.vector_isa and not (header.config or header.env):
            self._vector_isa.setdefault(interpreter, observation.answer.vector_isa)
        return observation

    def run_trivial_program(
        self,
        interpreter: Interpreter,
        mode: Mode,
        device: str,
        env: Mapping[str, str | int] | None = None,
        config: Mapping[str, object] | None = None,
    ) -> Observation:
        job = replace(
            self._base,
            case=_TRIVIAL_PROGRAM,
            recipe=mode.recipe_with({}),
            device=device,
            config=dict(config or {}),
        )
        return self._ask_once(interpreter, _variables(env or {}), job, mode.warm_ups)

    def setback(self, interpreter: Interpreter) -> str:
        return self._launcher(interpreter, ()).setback

    def close(self) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()

    def _ask_once(
        self, interpreter: Interpreter, variables: _Variables, job: Job, warm_ups: Sequence[str] = ()
    ) -> Observation:
        key = (interpreter, variables, repr(job))
        if key not in self._answers:
            self._answers[key] = run_job(self._launcher(interpreter, variables), job, warm_ups, Limits())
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
        count = self.facts(interpreter, "cuda").facts.device_count
        return gpu_for_worker(self._worker_index, count, os.environ.get("CUDA_VISIBLE_DEVICES"))


def gpu_for_worker(index: int | None, count: int, visible: str | None) -> str:
    """The worker's value of CUDA_VISIBLE_DEVICES, or empty to leave it alone."""
    if index is None or count < 2:
        return ""
    return visible.split(",")[index % count].strip() if visible else str(index % count)


def _second_run(
    job: Job, first: Callable[[Job], Observation], second: Callable[[Job], Observation]
) -> Observation:
    """The two processes share graph caches that start empty, so a hit is never another cell's graph."""
    with tempfile.TemporaryDirectory(prefix="torchcase-", ignore_cleanup_errors=True) as folder:
        job = replace(job, graph_cache=folder)
        filling = first(job)
        return replace(second(job), filling=filling) if filling.completed else filling


def _variables(env: Mapping[str, str | int]) -> _Variables:
    return tuple(sorted((name, str(value)) for name, value in env.items()))
