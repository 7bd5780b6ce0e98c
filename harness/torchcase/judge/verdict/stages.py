"""Names the stage at which a finding first appears, by running the earlier stages on their own."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache

from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import fingerprint
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.scripts.endings import SHARED_ENDING
from torchcase.modes import eager_mode, mode_named, stages_up_to
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase_reports.formats.fingerprint import identity
from torchcase_reports.formats.results import UNCHECKED


def with_certain_stages(differences: Sequence[Difference], mode: Mode) -> list[Difference]:
    """Names the stages that need no run: an exception or a crash in a step of export is that step's."""

    def is_certain(found: Difference) -> bool:
        own = mode_at(mode, found.site)
        return own.traces and any(step.stage == found.during for step in own.recipe.steps)

    return [replace(found, stage=found.during) if is_certain(found) else found for found in differences]


def with_stages(
    differences: Sequence[Difference], mode: Mode, check: Callable[[Mode], CheckedRun]
) -> list[Difference]:
    """Names every stage. `check` runs an earlier mode, and is called only while some stage is open."""

    @cache
    def shown_in(name: str) -> tuple[set[Hashable], bool]:
        checked = check(mode_named(name))
        return {_identity(found) for found in checked.outcome.differences}, checked.stopped_early

    def staged(found: Difference) -> Difference:
        # Whether it is the script's own fault or an assert about the compiler, no run can tell.
        if found.stage or found.aspect == SHARED_ENDING or found.check == UNCHECKED:
            return found
        suspects = list(dict.fromkeys(mode_at(mode, site) for site in (found.site, *found.other_sites)))
        own = max(suspects, key=lambda suspect: len(stages_up_to(suspect)))
        for stage in (eager_mode(), *stages_up_to(own)[:-1]):
            shown, stopped_early = shown_in(stage.name)
            if _identity(found) in shown:
                return _blamed_on(stage, found)
            if stopped_early:
                found = found.with_detail(
                    f"not ruled out: {stage.stage}, where the program fails in another way"
                )
            elif not stage.is_eager:
                found = replace(found, ruled_out=(*found.ruled_out, stage.stage))
        # A stage's backend replaces every site's, so one that is ruled out is so for all.
        left = [_blamed_on(one, found).stage for one in suspects if one.stage not in found.ruled_out]
        return replace(found, stage=" or ".join(dict.fromkeys(filter(None, left))))

    return list(map(staged, with_certain_stages(differences, mode)))


def _blamed_on(mode: Mode, found: Difference) -> Difference:
    # Where a program that was only traced stops in `call` or `backward`, that says more than "export".
    is_bare_trace = mode.traces and not mode.builds_on and not found.site
    return replace(found, stage=found.during if is_bare_trace and found.during else mode.stage)


def _identity(found: Difference) -> Hashable:
    # A stage that fails in another way has a bug of its own, and must not take the blame for this one.
    return identity(fingerprint(found), "call")
