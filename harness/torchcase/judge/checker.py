"""One program on one device under one interpreter: any mode, checked against its eager reference."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from msgspec import structs

from torchcase.case.declaration import Case, Target
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.raises import undeclared
from torchcase.execute.foreground import Foreground
from torchcase.execute.observation import Observation
from torchcase.judge import eager_script, ranks
from torchcase.judge.endings import before_any_site
from torchcase.judge.later_calls import weigh_declared
from torchcase.judge.outcome import CheckedRun, Outcome, apply_checks, left_out_by_mode
from torchcase.judge.runs import Runs, Together
from torchcase.judge.script import weigh_script
from torchcase.judge.variation import Rerun
from torchcase.modes import eager_mode
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.results import UNCHECKED


class Checker:
    def __init__(self, runs: Runs, case: Case, target: Target) -> None:
        self.runs = runs
        self._case = case
        self._target = target

    @property
    def reference(self) -> Observation:
        return ranks.most_telling(self.runs.reference)

    @property
    def has_reference(self) -> bool:
        record = self.reference.answer.script
        if record and ((record.skipped and not record.used_site) or not record.met_site):
            return False
        return all(eager.completed and self._undeclared(eager) is None for eager in self.runs.reference)

    def check(
        self, mode: Mode, foreground: Foreground | None = None, variant: Variant = Variant()
    ) -> CheckedRun:
        if foreground is None:
            return self.check_stage(mode, mode, variant)
        return self._together(mode, self.runs.in_foreground(mode, foreground), ignores_of=mode)

    def check_stage(self, rung: Mode, of: Mode, variant: Variant = Variant()) -> CheckedRun:
        """An earlier stage of a mode, under that mode's `ignore` entries."""
        if of.recipe.as_written and rung.recipe.backend:
            # Still only the program's own sites, with their own options.
            rung = replace(rung, recipe=replace(rung.recipe, steps=of.recipe.steps, as_written=True))
        observations = self.runs.of(rung, variant)
        checked = self._together(rung, observations, of, variant)
        fillings = [observation.first_run for observation in observations if observation.first_run]
        if fillings and all(found.check == UNCHECKED for found in checked.outcome.differences):
            differences = self._together(rung, fillings, ignores_of=of).outcome.differences
            where = "in the first process, which filled the caches"
            checked.outcome.differences += [
                found.with_detail(where) for found in differences if found.check != UNCHECKED
            ]
        return checked

    def _together(
        self, mode: Mode, observations: Together, ignores_of: Mode, base: Variant = Variant()
    ) -> CheckedRun:
        # One further run of the group is evidence for each of its ranks.
        shared = cache(self.runs.of) if len(observations) > 1 else self.runs.of

        def rerun(rank: int, mode: Mode, variant: Variant) -> Observation:
            run: Callable[[Mode, Variant], Together] = self.runs.of if variant.afresh else shared
            return run(mode, variant if mode.is_eager else base | variant)[rank]

        if not self._case.header.ranks:
            return self._checked(mode, observations[0], ignores_of, partial(rerun, 0))
        return ranks.checked_together(
            observations,
            observations if mode.is_eager else self.runs.reference,
            lambda rank: self._checked(mode, observations[rank], ignores_of, partial(rerun, rank)).outcome,
        )

    def _checked(self, mode: Mode, observation: Observation, ignores_of: Mode, rerun: Rerun) -> CheckedRun:
        target, header = replace(self._target, mode=ignores_of.name), self._case.header
        header = structs.replace(header, ignore=tuple(one for one in header.ignore if one.applies_to(target)))
        reference = observation if mode.is_eager else rerun(eager_mode(), Variant())
        comparison = Comparison(header, mode, reference, observation, self._target.device)
        if not observation.completed:
            return CheckedRun(observation, apply_checks("death", comparison))
        if mode.is_eager:
            # Not subject to `ignore`: without a reference, nothing at all would be tested.
            raised = self._undeclared(observation)
            return CheckedRun(
                observation, Outcome([raised]) if raised else apply_checks("every mode", comparison)
            )
        outcome, own = (
            (weigh_script if header.script else weigh_declared)(comparison, rerun),
            apply_checks("every mode", comparison),
        )
        eager = apply_checks("every mode", replace(comparison, mode=eager_mode(), other=reference))
        unmet_in_eager = {found.key for found in eager.differences}
        outcome.differences += [
            found
            for found in own.differences
            if found.key in unmet_in_eager or not _already_judged(found, outcome, comparison)
        ]
        if mode.recipe.as_written and not header.script:
            # A declared case's calls are its model's, so only a lone site is certain to be the one.
            sites = observation.answer.sites
            lone = sites[0] if len({(site.where, site.backend) for site in sites}) == 1 else None
            outcome.differences = [replace(found, site=lone) for found in outcome.differences]
        if not (observation.answer.script and observation.answer.script.skipped):
            outcome.absorb(apply_checks("coverage", comparison))
        outcome.omissions += [*own.omissions, *left_out_by_mode(comparison)]
        return CheckedRun(observation, outcome)

    def _undeclared(self, eager: Observation) -> Difference | None:
        header = self._case.header
        if self._case.is_eager_script:
            return eager_script.failure(eager, header)
        return before_any_site(eager) if header.script else undeclared(eager, header.expect.raises)


def _already_judged(missed: Difference, outcome: Outcome, comparison: Comparison) -> bool:
    """Where eager meets an expectation, the comparison with eager has usually said all there is to say."""
    if missed.check != "expect":
        return False
    if any(found.check in ("raises", "stdout") for found in outcome.differences):
        return True
    if missed.aspect == "stdout":
        return any(omission.check == "stdout" and omission.is_random for omission in outcome.omissions)
    return not any(map(comparison.ignores, ("values", "shape", "type", "observe", "raises")))
