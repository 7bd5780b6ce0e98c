"""Names the stage at which a finding first appears, by running the earlier stages on their own."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from torchcase.checks import all_checks
from torchcase.checks.base.difference import Difference
from torchcase.judge.trial import Examined
from torchcase.modes import eager_mode, ladder
from torchcase.modes.mode import Mode


def with_certain_stages(differences: Sequence[Difference], mode: Mode) -> list[Difference]:
    """Runs nothing: an exception or a crash in one of the steps that trace is that step's."""
    steps = {step.stage for step in mode.recipe.steps} if mode.traces else set()
    return [replace(found, stage=found.during) if found.during in steps else found for found in differences]


def with_stages(
    differences: Sequence[Difference], mode: Mode, examine: Callable[[Mode], Examined]
) -> list[Difference]:
    """`examine` runs another mode. It is called only while some stage is still open."""
    staged = with_certain_stages(differences, mode)
    for rung in (eager_mode(), *ladder(mode)[:-1]):
        if all(found.stage for found in staged):
            break
        examined = examine(rung)
        shown = {_signature(found) for found in examined.weighed.differences}
        for index, found in enumerate(staged):
            if found.stage:
                continue
            if _signature(found) in shown:
                staged[index] = _blamed_on(rung, found)
            elif examined.stopped_early:
                doubt = f"not ruled out: {rung.stage}, where the program fails in another way"
                staged[index] = found.with_detail(doubt)
            elif not rung.is_eager:
                staged[index] = replace(found, ruled_out=(*found.ruled_out, rung.stage))
    return [found if found.stage else _blamed_on(mode, found) for found in staged]


def _blamed_on(mode: Mode, found: Difference) -> Difference:
    # Where a program that was only traced stops in `call` or `backward`, that says more than "export".
    is_bare_trace = mode.traces and not mode.builds_on
    return replace(found, stage=found.during if is_bare_trace and found.during else mode.stage)


def _signature(found: Difference) -> Hashable:
    # A stage that fails in another way has a bug of its own, and must not take the blame for this one.
    return found.key, all_checks()[found.check].signature(found)
