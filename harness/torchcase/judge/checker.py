"""Runs one program in any mode, and compares it with its eager reference."""

from dataclasses import replace
from functools import cache
from typing import Self

from msgspec import structs

from torchcase.case.declaration import Ignore, Target
from torchcase.checks import bounds
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.raises import undeclared
from torchcase.execute.foreground import Foreground
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Observation
from torchcase.judge import ranks
from torchcase.judge.declared import compare_declared
from torchcase.judge.evidence.reruns import Rerun
from torchcase.judge.outcome import CheckedRun, Outcome, apply_checks, filtered, left_out_by_mode
from torchcase.judge.runs import Runs, Together
from torchcase.judge.scripts import eager_script
from torchcase.judge.scripts.compare import compare_script
from torchcase.judge.scripts.endings import before_any_site
from torchcase.judge.scripts.fork_effects import without_fork_effects
from torchcase.modes import eager_mode
from torchcase.modes.mode import Mode
from torchcase.plan.cells import Planned
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.results import UNCHECKED

NO_KERNEL = "no Triton kernel ran: Inductor had nothing to compute, or left it all to ATen on the CPU"


class Checker:
    """Checks the modes of one program, on one device under one interpreter. They share eager's runs."""

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._case = runs.case

    @classmethod
    def of(cls, machine: Machine, planned: Planned) -> Self:
        return cls(Runs(machine, planned.case, planned.interpreter, planned.device))

    def target(self, mode: Mode) -> Target:
        """Returns what the selectors in the case's header are matched against."""
        info = self.runs.machine.info(self.runs.interpreter, packages=self._case.package_names)
        return Target(mode.name, self.runs.device, info.torch, info.packages, self._case.combination)

    def ignores(self, mode: Mode) -> tuple[Ignore, ...]:
        target = self.target(mode)
        return tuple(entry for entry in self._case.header.ignore if entry.applies_to(target))

    @property
    def reference(self) -> Observation:
        return ranks.representative(self.runs.reference)

    @property
    def has_reference(self) -> bool:
        record = self.reference.answer.script
        if record and ((record.skipped and not record.used_site) or not record.met_site):
            return False
        return all(eager.completed and self._undeclared(eager) is None for eager in self.runs.reference)

    def check(self, mode: Mode, foreground: Foreground | None = None) -> CheckedRun:
        if foreground is None:
            return self.check_stage(mode, of=mode)
        return self._check_ranks(mode, self.runs.in_foreground(mode, foreground), ignores_of=mode)

    def check_stage(self, stage: Mode, of: Mode) -> CheckedRun:
        """Checks an earlier stage of a mode, under that mode's `ignore` entries."""
        if of.recipe.as_written and stage.recipe.backend:
            # Still only the program's own sites, with their own options.
            stage = replace(stage, recipe=replace(stage.recipe, steps=of.recipe.steps, as_written=True))
        return without_fork_effects(lambda: self._check_once(stage, of), self.runs)

    def _check_once(self, stage: Mode, of: Mode) -> CheckedRun:
        observations = self.runs.of(stage, Variant())
        checked = self._check_ranks(stage, observations, ignores_of=of)
        fillings = [observation.first_run for observation in observations if observation.first_run]
        if fillings and all(found.check == UNCHECKED for found in checked.outcome.differences):
            differences = self._check_ranks(stage, fillings, ignores_of=of).outcome.differences
            where = "in the first process, which filled the caches"
            checked.outcome.differences += [
                found.with_detail(where) for found in differences if found.check != UNCHECKED
            ]
        return checked

    def _check_ranks(self, mode: Mode, observations: Together, ignores_of: Mode) -> CheckedRun:
        header = structs.replace(self._case.header, ignore=self.ignores(ignores_of))
        # One further run of the group is evidence for each of its ranks.
        shared = cache(self.runs.of) if len(observations) > 1 else self.runs.of

        def outcome_of(rank: int) -> Outcome:
            def rerun(mode: Mode, variant: Variant) -> Observation:
                return (self.runs.of(mode, variant) if variant.afresh else shared(mode, variant))[rank]

            reference = observations[rank] if mode.is_eager else self.runs.reference[rank]
            return self._outcome(
                Comparison(header, mode, reference, observations[rank], self.runs.device), rerun
            )

        if not header.ranks:
            return CheckedRun(observations[0], outcome_of(0))
        return ranks.checked_together(
            observations, observations if mode.is_eager else self.runs.reference, outcome_of
        )

    def _outcome(self, comparison: Comparison, rerun: Rerun) -> Outcome:
        """Applies every check to one process's run."""
        mode, run, is_script = comparison.mode, comparison.other, comparison.header.script
        if not run.completed:
            outcome = apply_checks("death", comparison)
            outcome.extend(filtered(bounds.find(comparison), comparison))
            return outcome
        if mode.is_eager:
            # Not subject to `ignore`: without a reference, nothing at all would be tested.
            raised = self._undeclared(run)
            return Outcome([raised]) if raised else apply_checks("every mode", comparison)
        outcome = compare_script(comparison, rerun) if is_script else compare_declared(comparison, rerun)
        own = apply_checks("every mode", comparison)
        eager = apply_checks("every mode", replace(comparison, mode=eager_mode(), other=comparison.eager))
        unmet_in_eager = {found.location for found in eager.differences}
        outcome.differences += [
            found
            for found in own.differences
            if found.location in unmet_in_eager or not _already_judged(found, outcome, comparison)
        ]
        if mode.recipe.as_written and not is_script:
            # A declared case's calls are its model's, so only a lone site is certain to be the one.
            sites = run.answer.sites
            lone = sites[0] if len({(site.where, site.backend) for site in sites}) == 1 else None
            outcome.differences = [replace(found, site=lone) for found in outcome.differences]
        if not (run.answer.script and run.answer.script.skipped):
            outcome.extend(apply_checks("coverage", comparison))
        answer = run.answer
        if mode.emulates_gpu and answer.graphs and answer.graphs.count and not answer.emulation.launches:
            outcome.warnings += [] if outcome.differences else [NO_KERNEL]
        outcome.omissions += [*own.omissions, *left_out_by_mode(comparison)]
        return outcome

    def _undeclared(self, eager: Observation) -> Difference | None:
        header = self._case.header
        if self._case.is_eager_script:
            return eager_script.failure(eager, header)
        return before_any_site(eager) if header.script else undeclared(eager, header.expect.raises)


def _already_judged(missed: Difference, outcome: Outcome, comparison: Comparison) -> bool:
    """Says whether the comparison with eager has reported this already, where eager meets the expectation."""
    if missed.check != "expect":
        return False
    if any(found.check in ("raises", "stdout") for found in outcome.differences):
        return True
    if missed.aspect == "stdout":
        return any(omission.check == "stdout" and omission.is_random for omission in outcome.omissions)
    return not any(map(comparison.ignores, ("values", "shape", "type", "observe", "raises")))
