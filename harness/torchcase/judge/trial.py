"""One case on one device under one interpreter: its eager reference, and any mode examined against it."""

from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from torchcase.case.declaration import Case, Target
from torchcase.checks import IN_EVERY_MODE
from torchcase.checks.comparison import Comparison, Difference
from torchcase.checks.raises import undeclared
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Death, Observation
from torchcase.interpreters.choice import Interpreter
from torchcase.judge.evidence import OWN_DRAWS, Weighed, apply_checks, weigh
from torchcase.modes.names import EAGER
from torchcase.worker.protocol import Job


@dataclass(frozen=True)
class Examined:
    observation: Observation
    weighed: Weighed


class Trial:
    def __init__(self, machine: Machine, case: Case, interpreter: Interpreter, target: Target) -> None:
        self._machine = machine
        self._case = case
        self._interpreter = interpreter
        self._target = target
        # Every mode of the case shares eager's runs.
        self._eager_runs: dict[str, Observation] = {}

    @property
    def reference(self) -> Observation:
        return self._run(EAGER, {})

    @property
    def has_reference(self) -> bool:
        return self.reference.completed and not any(undeclared(self._comparison(EAGER, self.reference)))

    def job(self, mode: str) -> Job:
        job = self._machine.job(self._case, self._interpreter, mode, self._target.device)
        if not self._eager_runs:
            return job
        eager = self.reference.answer
        return replace(
            job, generator_states=list(eager.generator_states), warm=job.warm and not eager.sets_variables
        )

    def examine(self, mode: str, observation: Observation | None = None, rung_of: str = "") -> Examined:
        """Runs `mode`, unless the caller already has. A rung takes the `ignore` entries of `rung_of`."""
        reference = self.reference
        observation = observation or self._run(mode, {})
        if not observation.completed:
            return Examined(observation, Weighed([_died(observation.death)] if observation.death else []))
        comparison = self._comparison(mode, observation, rung_of)
        if mode == EAGER:
            # Not subject to `ignore`: without a reference, nothing at all would be tested.
            raised = list(undeclared(comparison))
            return Examined(
                observation, Weighed(raised) if raised else apply_checks(IN_EVERY_MODE, comparison)
            )
        weighed, own = weigh(comparison, self._run), apply_checks(IN_EVERY_MODE, comparison)
        eager = apply_checks(IN_EVERY_MODE, self._comparison(EAGER, reference, rung_of or mode))
        unmet = {found.key for found in eager.differences}
        weighed.differences += [
            found
            for found in own.differences
            if found.check != "expect"
            or found.key in unmet
            or not _already_judged(found, weighed, comparison)
        ]
        weighed.not_compared += own.not_compared
        return Examined(observation, weighed)

    def _comparison(self, mode: str, observation: Observation, rung_of: str = "") -> Comparison:
        target, header = replace(self._target, mode=rung_of or mode), self._case.header
        ignored = tuple(entry for entry in header.ignore if entry.applies_to(target))
        return Comparison(structs.replace(header, ignore=ignored), mode, self.reference, observation)

    def _run(self, mode: str, changes: dict[str, Any]) -> Observation:
        if mode == EAGER and repr(changes) in self._eager_runs:
            return self._eager_runs[repr(changes)]
        job = self.job(mode)
        job = replace(job, **{**changes, "config": {**job.config, **changes.get("config", {})}})
        observation = self._machine.run(self._case, self._interpreter, job)
        if mode == EAGER:
            self._eager_runs[repr(changes)] = observation
        return observation


def _already_judged(missed: Difference, weighed: Weighed, comparison: Comparison) -> bool:
    """Where eager meets an expectation, the comparison with eager has usually said all there is to say."""
    if any(found.check in ("raises", "stdout") for found in weighed.differences):
        return True
    if missed.aspect == "stdout":
        return any(entry.check == "stdout" and OWN_DRAWS in entry.reason for entry in weighed.not_compared)
    ignored = {entry.check for entry in comparison.header.ignore}
    return not ignored & {"values", "shape", "type", "observe", "raises"}


def _died(death: Death) -> Difference:
    place = "" if death.stage == "call" else death.stage
    # The signal is no part of the symptom: one fault gives SIGFPE or SIGABRT, by the libraries loaded.
    stable = len("the process died") if death.cause.startswith("the process died") else None
    if death.check == "timeout":
        stable = len("the process was still running")
    return Difference(death.check, place, death.call, death.cause, "", death.stack, death.stage, stable)
