"""One case on one device under one interpreter: its eager reference, and any mode examined against it."""

from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from torchcase.case import Case, Target
from torchcase.checks import IN_EVERY_MODE
from torchcase.checks.comparison import Comparison, Difference
from torchcase.checks.raises import undeclared
from torchcase.evidence import Weighed, apply_checks, weigh
from torchcase.interpreters import Interpreter
from torchcase.machine import Machine
from torchcase.names import EAGER
from torchcase.observation import Death, Observation
from torchcase.worker.job import Job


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
        states = self._eager_runs[repr({})].answer.generator_states if self._eager_runs else ()
        return replace(job, generator_states=list(states))

    def examine(self, mode: str, observation: Observation | None = None) -> Examined:
        """Runs `mode`, unless the caller already has."""
        reference = self.reference
        observation = observation or self._run(mode, {})
        if not observation.completed:
            return Examined(observation, Weighed([_died(observation.death)] if observation.death else []))
        comparison = self._comparison(mode, observation)
        if mode == EAGER:
            # Not subject to `ignore`: without a reference, nothing at all would be tested.
            raised = list(undeclared(comparison))
            return Examined(
                observation, Weighed(raised) if raised else apply_checks(IN_EVERY_MODE, comparison)
            )
        weighed, own = weigh(comparison, self._run), apply_checks(IN_EVERY_MODE, comparison)
        # Where eager meets an expectation, the comparison with eager has already judged this mode.
        unmet = {
            found.key for found in apply_checks(IN_EVERY_MODE, self._comparison(EAGER, reference)).differences
        }
        blind = bool(comparison.header.ignore)
        weighed.differences += [
            found for found in own.differences if found.check != "expect" or found.key in unmet or blind
        ]
        weighed.not_compared += own.not_compared
        return Examined(observation, weighed)

    def _comparison(self, mode: str, observation: Observation) -> Comparison:
        target, header = replace(self._target, mode=mode), self._case.header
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


def _died(death: Death) -> Difference:
    place = "" if death.stage == "call" else death.stage
    # The signal is no part of the symptom: one fault gives SIGFPE or SIGABRT, by the libraries loaded.
    stable = len("the process died") if death.cause.startswith("the process died") else None
    if death.check == "timeout":
        stable = len("the process was still running")
    return Difference(death.check, place, death.call, death.cause, "", death.stack, death.stage, stable)
