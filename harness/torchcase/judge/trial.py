"""One case on one device under one interpreter: its eager reference, and any mode examined against it."""

from dataclasses import dataclass, replace

from msgspec import structs

from torchcase.case.declaration import Case, Target
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.raises import undeclared
from torchcase.execute.foreground import Foreground
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Observation
from torchcase.interpreters.choice import Interpreter
from torchcase.judge.endings import before_any_site
from torchcase.judge.evidence import weigh
from torchcase.judge.script import weigh_script
from torchcase.judge.variation import Variation
from torchcase.judge.weighed import Weighed, apply_checks, left_out_by_mode
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Job

_MAX_KEPT_BYTES = 2**23


@dataclass(frozen=True)
class Examined:
    observation: Observation
    weighed: Weighed

    @property
    def stopped_early(self) -> bool:
        """Whether it may have ended before it could show a fault."""
        raised = any(found.check == "raises" for found in self.weighed.differences)
        return raised or not self.observation.completed


class Trial:
    def __init__(self, machine: Machine, case: Case, interpreter: Interpreter, target: Target) -> None:
        self._machine = machine
        self._case = case
        self._interpreter = interpreter
        self._target = target
        # Every mode of the case shares eager's runs.
        self._eager_runs: dict[Variation, Observation] = {}
        self._nudges_all = False
        self._may_fork = True

    @property
    def reference(self) -> Observation:
        return self._run(eager_mode(), Variation())

    @property
    def has_reference(self) -> bool:
        record = self.reference.answer.script
        if record and ((record.skipped and not record.used_site) or not record.met_site):
            return False
        return self.reference.completed and self._undeclared(self.reference) is None

    def examine(self, mode: Mode, foreground: Foreground | None = None) -> Examined:
        if foreground is None:
            return self.examine_rung(mode, of=mode)
        job = self._job(mode, Variation())
        observation = self._machine.run(self._case, self._interpreter, mode, job, foreground)
        return self._examined(mode, observation, ignores_of=mode)

    def examine_rung(self, rung: Mode, of: Mode) -> Examined:
        """An earlier stage of a mode, under that mode's `ignore` entries."""
        if of.recipe.as_written and rung.recipe.backend:
            # Still only the program's own sites, with their own options.
            rung = replace(rung, recipe=replace(rung.recipe, steps=of.recipe.steps, as_written=True))
        observation = self._run(rung, Variation())
        examined = self._examined(rung, observation, ignores_of=of)
        if observation.filling and not examined.weighed.differences:
            differences = self._examined(rung, observation.filling, ignores_of=of).weighed.differences
            where = "in the first process, which filled the caches"
            examined.weighed.differences += [found.with_detail(where) for found in differences]
        return examined

    def _examined(self, mode: Mode, observation: Observation, ignores_of: Mode) -> Examined:
        target, header = replace(self._target, mode=ignores_of.name), self._case.header
        header = structs.replace(header, ignore=tuple(one for one in header.ignore if one.applies_to(target)))
        reference = observation if mode.is_eager else self.reference
        comparison = Comparison(header, mode, reference, observation, self._target.device)
        if not observation.completed:
            return Examined(observation, apply_checks("death", comparison))
        if mode.is_eager:
            # Not subject to `ignore`: without a reference, nothing at all would be tested.
            raised = self._undeclared(observation)
            return Examined(
                observation, Weighed([raised]) if raised else apply_checks("every mode", comparison)
            )
        weighed, own = (
            (weigh_script if header.script else weigh)(comparison, self._run),
            apply_checks("every mode", comparison),
        )
        eager = apply_checks("every mode", replace(comparison, mode=eager_mode(), other=reference))
        unmet_in_eager = {found.key for found in eager.differences}
        weighed.differences += [
            found
            for found in own.differences
            if found.key in unmet_in_eager or not _already_judged(found, weighed, comparison)
        ]
        if mode.recipe.as_written and not header.script:
            # A declared case's calls are its model's, so only a lone site is certain to be the one.
            sites = observation.answer.sites
            lone = sites[0] if len({(site.where, site.backend) for site in sites}) == 1 else None
            weighed.differences = [replace(found, site=lone) for found in weighed.differences]
        weighed.omissions += [*own.omissions, *left_out_by_mode(comparison)]
        return Examined(observation, weighed)

    def _undeclared(self, eager: Observation) -> Difference | None:
        header = self._case.header
        return before_any_site(eager) if header.script else undeclared(eager, header.expect.raises)

    def _run(self, mode: Mode, variation: Variation) -> Observation:
        if mode.is_eager and variation in self._eager_runs:
            return self._eager_runs[variation]
        job = self._job(mode, variation)
        observation = self._machine.run(self._case, self._interpreter, self._warmed(mode), job)
        if job.suite and job.warm and observation.death and not self._eager_runs:
            # A fork lacks any thread that the tests' imports started.
            self._may_fork = False
            return self._run(mode, variation)
        if job.is_script and job.nudge and not job.nudges_all and self._ended_sooner(observation):
            self._nudges_all = True
            return self._run(mode, variation)
        # There can be dozens of nudged runs.
        is_bulky = variation.nudge and len(observation.tensor_bytes) > _MAX_KEPT_BYTES
        if mode.is_eager and not (variation.afresh or is_bulky):
            self._eager_runs[variation] = observation
        return observation

    def _ended_sooner(self, run: Observation) -> bool:
        reference = self.reference.answer
        return len(run.answer.calls) < len(reference.calls) or bool(
            run.answer.raised and not reference.raised
        )

    def _warmed(self, mode: Mode) -> Mode:
        """Eager's run tells what the sites will need."""
        if not mode.recipe.as_written:
            return mode
        needed = (name for site in self.reference.answer.sites for name in mode_at(mode, site).warm_ups)
        return replace(mode, warm_ups=tuple(dict.fromkeys((*mode.warm_ups, *needed))))

    def _job(self, mode: Mode, variation: Variation) -> Job:
        job = self._machine.job(self._case, self._interpreter, mode, self._target.device)
        job = replace(job, warm=job.warm and self._may_fork)
        if mode.is_eager and variation == Variation():
            return job
        eager = self.reference.answer
        is_evidence = job.is_script and variation != Variation() and not variation.afresh
        holds_more = eager.script and eager.script.checkpoints and not variation.differentiates
        return replace(
            job,
            generator_states=tuple(eager.generator_states),
            warm=(job.warm or eager.imported_compiler) and self._may_fork and not eager.sets_variables,
            float64=variation.float64,
            last_call=len(eager.calls) if is_evidence and not holds_more else 0,
            nudge=variation.nudge,
            nudges_all=self._nudges_all,
            differentiates=variation.differentiates,
            without_tf32=variation.without_tf32,
            left_out=variation.left_out,
            dirty_memory=variation.dirty_memory,
            reseed=variation.reseed,
            config={**job.config, **variation.config},
        )


def _already_judged(missed: Difference, weighed: Weighed, comparison: Comparison) -> bool:
    """Where eager meets an expectation, the comparison with eager has usually said all there is to say."""
    if missed.check != "expect":
        return False
    if any(found.check in ("raises", "stdout") for found in weighed.differences):
        return True
    if missed.aspect == "stdout":
        return any(omission.check == "stdout" and omission.is_random for omission in weighed.omissions)
    return not any(map(comparison.ignores, ("values", "shape", "type", "observe", "raises")))
