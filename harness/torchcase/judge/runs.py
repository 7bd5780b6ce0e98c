"""Runs one program on one device under one interpreter, in any mode and variant. Keeps eager's runs."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from torchcase.case.declaration import Case
from torchcase.checks.compare.tree import tensors_in
from torchcase.execute.activity import Activity
from torchcase.execute.foreground import Foreground
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Observation
from torchcase.interpreters.choice import Interpreter
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.exploring import Transcript
from torchcase.worker.protocol.jobs import DeclaredJob, ProgramJob, ScriptJob
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.results import EAGER

# Of tensors. The further runs of a larger program record only what is in doubt.
SMALL_RUN_BYTES = 2**23
_MAX_KEPT_BYTES = 2**30
# One observation, or one for each rank.
Together = Sequence[Observation]


class Runs:
    """Makes the runs of one program, and learns from the first how the others have to be started."""

    def __init__(self, machine: Machine, case: Case, interpreter: Interpreter, device: str) -> None:
        self.machine = machine
        self.case = case
        self.interpreter = interpreter
        self.device = device
        # What an experiment changes in every run.
        self._base = Variant()
        # Every mode of the case shares eager's runs.
        self._eager_runs: dict[Variant, Together] = {}
        # The latest whole run in another mode, by whether it differentiates a script's calls.
        self.latest_in_a_mode: dict[bool, Together] = {}
        self._perturbs_script = False
        self._may_fork = True
        self._may_preload = True
        # Whether a script's call may be differentiated in a fork, and the number of the latest that was.
        self.forks_backward = not any(
            one.check == "gradients" and not one.place for one in case.header.ignore
        )
        self.forked_call = 0
        # Why each module that was to be preloaded is not.
        late = (name for name in case.header.preload if name.partition(".")[0] in case.imports.late)
        self.not_preloaded = dict.fromkeys(late, f"{case.name} imports it only after other statements")
        # By package, over all processes, until someone clears it.
        self.import_seconds: defaultdict[str, float] = defaultdict(float)

    def varied(self, base: Variant) -> Self:
        """Returns the runs of the program with this change in each. Eager's are shared if they can be."""
        runs = copy.copy(self)
        runs._base = base
        runs.latest_in_a_mode = {}
        runs._eager_runs = {} if base.inputs else self._eager_runs
        return runs

    @property
    def reference(self) -> Together:
        return self.of(eager_mode(), Variant())

    @property
    def kept_eager_runs(self) -> Mapping[Variant, Together]:
        return self._eager_runs

    def of(self, mode: Mode, variant: Variant) -> Together:
        if mode.is_eager and (kept := self._kept(variant)):
            return kept
        jobs = self._jobs(mode, variant)
        if isinstance(jobs[0], ScriptJob) and jobs[0].forks_backward:
            (self.forked_call,) = _with_gradients(self.reference[0].answer)
        warmed = self._warmed(mode)
        with self.machine.clock.running(_purpose(mode, variant)):
            observations = self.machine.run(self.case, self.interpreter, warmed, jobs)
        # Ranks and repeats import for themselves, whatever `preload` says.
        for observation in () if jobs[0].rank or variant.is_repeat else observations:
            for package, seconds in observation.answer.process.import_seconds.items():
                self.import_seconds[package] += seconds
        if self._must_run_again(jobs[0], observations):
            return self.of(mode, variant)
        if mode.is_eager and self._is_worth_keeping(variant, observations):
            self._eager_runs[variant] = observations
        is_plain = variant == Variant(differentiates=variant.differentiates, goes_past=variant.goes_past)
        if is_plain and not mode.is_eager and all(one.completed for one in observations):
            self.latest_in_a_mode[variant.differentiates] = observations
            if differentiated := observations[0].as_differentiated():
                self.latest_in_a_mode[True] = [differentiated]
        return observations

    def in_foreground(self, mode: Mode, foreground: Foreground) -> Together:
        self.forks_backward = False
        return self.machine.run(self.case, self.interpreter, mode, self._jobs(mode, Variant()), foreground)

    def transcript(self, mode: Mode) -> Transcript:
        """Runs the program once, unjudged, for what `shrink` needs to know about it."""
        jobs = self.machine.jobs(self.case, self.interpreter, mode, self.device, True)
        jobs = [replace(job, variant=self._base | Variant(transcribes=True)) for job in jobs]
        return self.machine.run(self.case, self.interpreter, mode, jobs)[0].answer.transcript or Transcript()

    def _kept(self, variant: Variant) -> Together | None:
        """Returns eager's run of this variant, or of one that recorded more, if it is kept."""
        if variant.only is None:
            return self._eager_runs.get(variant)
        for kept, run in self._eager_runs.items():
            if kept.only and kept.only.includes(variant.only) and replace(kept, only=variant.only) == variant:
                return run
        return None

    def _is_worth_keeping(self, variant: Variant, run: Together) -> bool:
        """Says whether to keep a run of eager. Of perturbed ones there can be dozens."""
        if variant.afresh:
            return False
        if not variant.perturbation or _size(run) <= SMALL_RUN_BYTES:
            return True
        has_other_modes = len(set(self.case.header.modes) - {EAGER}) > 1
        in_all = sum(map(_size, (run, *self._eager_runs.values())))
        return has_other_modes and in_all <= _MAX_KEPT_BYTES

    def _must_run_again(self, job: ProgramJob, observations: Together) -> bool:
        """Says whether the run showed that it must be made again in another way."""
        if job.suite and job.warm and observations[0].death and not self._eager_runs:
            # A fork lacks any thread that the tests' imports started.
            self._may_fork = False
            return True
        if job.preload.modules:
            self.not_preloaded |= self.machine.not_preloaded(self.case, self.interpreter, job)
        if (job.preload.modules or job.preload.imports_first) and (
            changed := self._changed_too_late(job, observations)
        ):
            why = f"{self.case.name} changes {changed} first"
            self.not_preloaded = dict.fromkeys(job.preload.modules, why) | self.not_preloaded
            self._may_preload = False
            return True
        if (
            isinstance(job, ScriptJob)
            and job.variant.perturbation
            and not job.variant.perturbs_script
            and self._ended_sooner(observations)
        ):
            self._perturbs_script = True
            return True
        return False

    def _changed_too_late(self, job: ProgramJob, observations: Together) -> str:
        answers = [observation.answer for observation in observations]
        # A server that preloads has imported the compiler too.
        if job.preload.modules and job.warm and not self._eager_runs and answers[0].process.sets_variables:
            return "one of torch's variables"
        return next(filter(None, (answer.process.changed_before_import for answer in answers)), "")

    def _ended_sooner(self, observations: Together) -> bool:
        return any(
            len(run.answer.calls) < len(eager.answer.calls) or (run.answer.raised and not eager.answer.raised)
            for run, eager in zip(observations, self.reference, strict=True)
        )

    def _warmed(self, mode: Mode) -> Mode:
        """Adds the warm-ups that the script's sites will need, which eager's run tells."""
        if not mode.recipe.as_written:
            return mode
        sites = (site for eager in self.reference for site in eager.answer.sites)
        needed = (name for site in sites for name in mode_at(mode, site).warm_ups)
        return replace(mode, warm_ups=tuple(dict.fromkeys((*mode.warm_ups, *needed))))

    def _jobs(self, mode: Mode, variant: Variant) -> list[ProgramJob]:
        reference = None if mode.is_eager and variant == Variant() else self.reference
        # A repeat asks whether eager agrees with itself, and a module's import may be what varies.
        jobs = self.machine.jobs(self.case, self.interpreter, mode, self.device, self._may_preload)
        jobs = (
            [replace(job, preload=replace(job.preload, modules=())) for job in jobs]
            if variant.is_repeat
            else jobs
        )
        base = replace(self._base, operator_range=None) if mode.is_eager else self._base
        if reference is None:
            return [replace(job, warm=job.warm and self._may_fork, variant=base) for job in jobs]
        pairs = zip(jobs, reference, strict=True)
        return [
            self._following(replace(job, variant=base | variant), variant, eager.answer)
            for job, eager in pairs
        ]

    def _following(self, job: ProgramJob, variant: Variant, eager: Answer) -> ProgramJob:
        """Fits the job to what eager's first run showed."""
        process = eager.process
        needs_cold_start = process.sets_variables or bool(process.replaced)
        job = replace(
            job,
            warm=(job.warm or process.imported_compiler) and self._may_fork and not needs_cold_start,
            # A program without kernels of its own is spared the stand-ins.
            interprets_triton=job.interprets_triton and bool(eager.emulation.launches),
            variant=replace(job.variant, perturbs_script=self._perturbs_script),
        )
        if isinstance(job, DeclaredJob):
            return replace(job, generator_states=tuple(eager.declared.generator_states))
        is_evidence = variant != Variant() and not (variant.afresh or variant.may_go_further)
        holds_more = eager.script and eager.script.checkpoints and not variant.differentiates
        # The other ranks may need what this one does after its last call.
        may_end_early = is_evidence and not (holds_more or job.rank)
        assert isinstance(job, ScriptJob)
        is_plain = job.variant == Variant(goes_past=variant.goes_past, perturbs_script=self._perturbs_script)
        return replace(
            job,
            last_call=len(eager.calls) if may_end_early else 0,
            forks_backward=is_plain and self.forks_backward and _can_fork_backward(job, eager),
        )


def _size(run: Together) -> int:
    return sum(len(one.tensor_bytes) for one in run)


def _with_gradients(eager: Answer) -> list[int]:
    """Returns the numbers of the calls with an output that requires grad."""
    outputs = enumerate((tensors_in(call.output) for call in eager.calls), 1)
    return [number for number, tensors in outputs if any(one.requires_grad for _, one in tensors)]


def _can_fork_backward(job: ScriptJob, eager: Answer) -> bool:
    """Says whether a fork can stand in for a further run. None can use a GPU, or meet other ranks."""
    is_emulated = job.recipe.emulates_gpu or job.interprets_triton
    is_apart = job.recipe.is_eager or job.rank or is_emulated
    return len(_with_gradients(eager)) == 1 and job.grad and job.device == "cpu" and not is_apart


def _purpose(mode: Mode, variant: Variant) -> Activity:
    if variant.float64 or variant.perturbation:
        return Activity.ROUNDING
    if variant != Variant():
        return Activity.RERUNNING
    return Activity.EAGER if mode.is_eager else Activity.COMPILING
