"""Turns cases into jobs, runs them on this machine's interpreters, and caches what it learns about those."""

import functools
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchcase.case.declaration import Case
from torchcase.case.header_rules import flatten, parse_size
from torchcase.execute import toolchain
from torchcase.execute.activity import ActivityClock
from torchcase.execute.foreground import Foreground
from torchcase.execute.launch import Launcher
from torchcase.execute.observation import Observation
from torchcase.execute.processes import BOOT_SECONDS, WORKER
from torchcase.execute.supervise import Limits, Supervisor
from torchcase.interpreters.choice import Interpreter
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.interpreter import CollectedTests, InterpreterInfo
from torchcase.worker.protocol.jobs import (
    DeclaredJob,
    InfoJob,
    Job,
    ListingJob,
    Preload,
    ProgramJob,
    ProjectPaths,
    Rank,
    SamplesJob,
    ScriptJob,
    TestSuite,
)
from torchcase.worker.protocol.samples import TorchSamples
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, Environment

# Each launcher's servers hold most of a gigabyte.
_MAX_LAUNCHERS = 3
_TRIVIAL_PROGRAM = str(Path(WORKER).parent / "process" / "trivial_program.py")
_Variables = tuple[tuple[str, str], ...]
_Run = Callable[[Sequence[Job]], list[Observation]]
# Gets a job, and the content of its `READINGS_FILE`.
OnReadings = Callable[[Job, bytes], None]


class Machine:
    """The one entry to `execute` for the layers above. It owns the fork servers until it is closed."""

    def __init__(
        self,
        root: Path,
        import_paths: Sequence[Path] = (),
        fresh: bool = False,
        worker_index: int | None = None,
        on_readings: OnReadings | None = None,
    ) -> None:
        self.root = root
        self.import_paths = (*import_paths, root)
        paths = tuple(map(str, self.import_paths))
        self._project = ProjectPaths(str(root), paths, lists_readings=on_readings is not None)
        # Whoever times a cell puts a new one here.
        self.clock = ActivityClock()
        self._on_readings = on_readings
        self._fresh = fresh
        self._worker_index = worker_index
        self._launchers: dict[tuple[Interpreter, _Variables], Launcher] = {}
        self._cached_runs: dict[tuple[Interpreter, _Variables, str], Observation] = {}
        self._vector_isa: dict[Interpreter, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def prepare(self, interpreter: Interpreter, modes: Iterable[Mode] = ()) -> None:
        self._launcher(interpreter, ()).prepare(modes)

    def info(
        self, interpreter: Interpreter, device: str = "cpu", packages: Iterable[str] = ()
    ) -> InterpreterInfo:
        """Returns what the interpreter has of torch, this device and these packages."""
        job = InfoJob(self._project, device, warm=False, packages=tuple(sorted(packages)))
        observation = self._run_cached(interpreter, (), job)
        answer = observation.answer
        if observation.death:
            return InterpreterInfo(error=f"while looking for {device}, {observation.death.cause}")
        if answer.setup_error or answer.unsupported:
            return InterpreterInfo(
                error=answer.setup_error.message if answer.setup_error else "", unsupported=answer.unsupported
            )
        return msgspec.json.decode(observation.reply, type=InterpreterInfo)

    def listing(
        self, interpreter: Interpreter, suite: TestSuite, env: Mapping[str, str | int], device: str
    ) -> CollectedTests:
        """Has the worker's pytest collect the project's own tests. Raises UserError if it cannot.

        Which tests exist may depend on whether a GPU is visible, and for the CPU none is.
        """
        seen = device if self.info(interpreter, device).device_count else "cpu"
        observation = self._run_cached(
            interpreter, _variables(env), ListingJob(self._project, seen, suite=suite)
        )
        if observation.death:
            raise UserError(
                f"while pytest collected the tests, {observation.death.cause}.\n{observation.output}".strip()
            )
        if observation.answer.setup_error:
            raise UserError(observation.answer.setup_error.message)
        return msgspec.convert(json.loads(observation.reply), CollectedTests)

    def samples(self, interpreter: Interpreter, globs: Sequence[str], seed: int) -> TorchSamples:
        """Returns samples of the operators and modules whose names match. Raises UserError if it cannot."""
        job = SamplesJob(self._project, warm=False, globs=tuple(globs), seed=seed)
        observation = self._run_cached(interpreter, (), job)
        if observation.death:
            raise UserError(f"while torch listed its samples, {observation.death.cause}. Try another --seed.")
        if observation.answer.setup_error:
            raise UserError(observation.answer.setup_error.message)
        return msgspec.json.decode(observation.reply, type=TorchSamples)

    def why_unforkable(self, interpreter: Interpreter, suite: TestSuite, env: Mapping[str, str | int]) -> str:
        return self._launcher(interpreter, _variables(env)).unforkable.get(suite, "")

    def environment(self, interpreter: Interpreter) -> Environment:
        info = self.info(interpreter)
        compiler = toolchain.compiler_version(toolchain.find_compiler(os.environ))
        isa = self._vector_isa.get(interpreter, "")
        return Environment(interpreter.label, info.torch, info.python, info.platform, compiler, isa)

    def jobs(
        self, case: Case, interpreter: Interpreter, mode: Mode, device: str, may_preload: bool
    ) -> list[ProgramJob]:
        """Returns the jobs that run a case in a mode: one, or one for each rank."""
        header = case.header
        may_preload &= not case.suite
        late = case.imports.late
        named = [name for name in header.preload if may_preload and name.partition(".")[0] not in late]
        # A module may read its rank when it is imported.
        preload = self._preload(case, interpreter, named) if may_preload and not header.ranks else ()
        imports_first = tuple(name for name in named if name not in case.imports.first)
        declared = DeclaredJob(params=dict(case.combination.values), keeps_sites=set(header.modes) <= {EAGER})
        job: ProgramJob = replace(
            ScriptJob() if header.script else declared,
            project=self._project,
            case=case.name if case.suite else str(case.path),
            suite=case.suite,
            preload=Preload(preload, math.ceil(min(header.timeout, BOOT_SECONDS)), imports_first),
            recipe=mode.recipe_with(header.compile),
            device=device,
            gpu=self._gpu(interpreter) if device == "cuda" and not header.ranks else "",
            # Eager does not read them, and importing the compiler to set them would take a second.
            config={} if mode.is_eager else flatten(header.config),
            grad=header.grad,
            interprets_triton=case.interprets_triton and device == "cpu",
            timeout=header.timeout,
            warm=not mode.is_eager or case.imports_compiler or bool(preload or header.ranks),
        )
        if not header.ranks:
            return [job]
        may_raise = header.expect.raises or ""
        return [replace(job, rank=Rank(n, header.ranks, may_raise=may_raise)) for n in range(header.ranks)]

    def run(
        self,
        case: Case,
        interpreter: Interpreter,
        mode: Mode,
        jobs: Sequence[ProgramJob],
        foreground: Foreground | None = None,
    ) -> list[Observation]:
        """Runs the jobs together, under the case's limits, and returns an observation of each."""
        header, variables = case.header, _variables(case.header.env)
        limits = Limits(header.timeout, parse_size(header.memory) if header.memory else None)

        def in_background(jobs: Sequence[Job]) -> list[Observation]:
            supervisor = self._supervisor(interpreter, variables, jobs[0], mode.warm_ups)
            return replace(supervisor, limits=limits, expected_text=header.expect.stdout).run(jobs)

        def observed(jobs: Sequence[Job]) -> list[Observation]:
            if foreground is None:
                return in_background(jobs)
            environment = toolchain.worker_environment(interpreter.executable, dict(variables))
            return foreground.run(interpreter.executable, environment, jobs)

        observations = _run_twice(jobs, in_background, observed) if mode.is_second_run else observed(jobs)
        isa = observations[0].answer.process.vector_isa
        # A case's own settings may choose another ISA than the machine's.
        if isa and not (header.config or header.env):
            self._vector_isa.setdefault(interpreter, isa)
        return observations

    def not_preloaded(self, case: Case, interpreter: Interpreter, job: ProgramJob) -> dict[str, str]:
        """Returns the modules that the job's server could not preload, each with the reason."""
        refused = self._launcher(interpreter, _variables(case.header.env)).not_preloaded
        return {
            name: refused[name, job.device] for name in job.preload.modules if (name, job.device) in refused
        }

    def forget_preloaded(self) -> None:
        for launcher in self._launchers.values():
            launcher.forget_preloaded()

    def run_trivial_program(
        self,
        interpreter: Interpreter,
        mode: Mode,
        device: str,
        env: Mapping[str, str | int] | None = None,
        config: Mapping[str, object] | None = None,
    ) -> Observation:
        """Runs a program that is known to be sound, to tell a broken machine from a bug."""
        job = DeclaredJob(
            self._project,
            case=_TRIVIAL_PROGRAM,
            recipe=mode.recipe_with({}),
            device=device,
            config=dict(config or {}),
        )
        return self._run_cached(interpreter, _variables(env or {}), job, mode.warm_ups)

    def fallback_reason(self, interpreter: Interpreter) -> str:
        """Returns why cells do without warm fork servers and are slower, or "" if they have them."""
        return self._launcher(interpreter, ()).fallback_reason

    def close(self) -> None:
        while self._launchers:
            self._launchers.popitem()[1].close()
        self._cached_runs.clear()

    def _run_cached(
        self, interpreter: Interpreter, variables: _Variables, job: Job, warm_ups: Sequence[str] = ()
    ) -> Observation:
        key = (interpreter, variables, repr(job))
        if key not in self._cached_runs:
            (self._cached_runs[key],) = self._supervisor(interpreter, variables, job, warm_ups).run([job])
        return self._cached_runs[key]

    def _supervisor(
        self, interpreter: Interpreter, variables: _Variables, job: Job, warm_ups: Sequence[str]
    ) -> Supervisor:
        launcher = self._launcher(interpreter, variables)
        on_readings = self._on_readings and functools.partial(self._on_readings, job)
        return Supervisor(
            lambda ios: launcher.start(ios, job, warm_ups),
            launcher.close,
            on_readings=on_readings,
            on_phase=self.clock.saw,
        )

    def _preload(self, case: Case, interpreter: Interpreter, named: Sequence[str]) -> tuple[str, ...]:
        """Returns the modules for a server to preload, in the order in which the cell would import them."""
        info = self.info(interpreter, packages=case.package_names)
        declared = {canonicalize_name(Requirement(text).name) for text in case.dependencies}
        wanted = {*named, *(module for name in declared for module in info.modules.get(name, ()))}
        first = case.imports.first
        return (*(name for name in named if name not in first), *(name for name in first if name in wanted))

    def _launcher(self, interpreter: Interpreter, variables: _Variables) -> Launcher:
        """Returns the launcher for these variables, which torch may read when a server imports it."""
        key = (interpreter, variables)
        launcher = self._launchers.pop(key, None)
        if launcher is None:
            environment = toolchain.worker_environment(interpreter.executable, dict(variables))
            launcher = Launcher(interpreter.executable, environment, self._fresh)
        if len(self._launchers) >= _MAX_LAUNCHERS:
            # The least recently used goes, but not the one that most cases of this interpreter use.
            oldest = next(other for other in self._launchers if other != (interpreter, ()))
            self._launchers.pop(oldest).close()
        self._launchers[key] = launcher
        return launcher

    def _gpu(self, interpreter: Interpreter) -> str:
        count = self.info(interpreter, "cuda").device_count
        return gpu_for_worker(self._worker_index, count, os.environ.get("CUDA_VISIBLE_DEVICES"))


def gpu_for_worker(index: int | None, count: int, visible: str | None) -> str:
    """Returns an xdist worker's value of CUDA_VISIBLE_DEVICES, or "" to leave the variable alone."""
    if index is None or count < 2:
        return ""
    return visible.split(",")[index % count].strip() if visible else str(index % count)


def _run_twice(jobs: Sequence[ProgramJob], first: _Run, second: _Run) -> list[Observation]:
    """Runs the jobs once to fill the graph caches, and again to use them.

    The caches start empty, so a hit is never another cell's graph.
    """
    with tempfile.TemporaryDirectory(prefix="torchcase-", ignore_cleanup_errors=True) as folder:
        jobs = [replace(job, graph_cache=str(Path(folder, str(rank)))) for rank, job in enumerate(jobs)]
        first_runs = first(jobs)
        if not all(run.completed for run in first_runs):
            return first_runs
        return [replace(one, first_run=run) for one, run in zip(second(jobs), first_runs, strict=True)]


def _variables(env: Mapping[str, str | int]) -> _Variables:
    return tuple(sorted((name, str(value)) for name, value in env.items()))
