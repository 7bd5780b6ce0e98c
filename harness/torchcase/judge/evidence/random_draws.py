"""Finds the values that depend on a mode's own random numbers, and compares those apart."""

from dataclasses import replace

from torchcase.case.header_rules import flatten
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import place_of
from torchcase.judge.evidence.noise import allow_for_noise
from torchcase.judge.evidence.reruns import Rerun, against_eager, covered
from torchcase.judge.outcome import Outcome, apply_checks, places
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import INDUCTOR_RANDOM, RandomSource
from torchcase.worker.protocol.variant import Variant

# A value with few outcomes, such as one coin flip, often repeats under another seed.
_SEEDS = 8


def own_draws(comparison: Comparison) -> RandomSource | None:
    # A backend of the user's may call Inductor.
    ran_inductor = comparison.other.answer.process.vector_isa is not None
    modes = (comparison.mode, *(mode_at(comparison.mode, site) for site in comparison.other.answer.sites))
    draws = next((mode.draws for mode in modes if mode.draws), None) or (
        INDUCTOR_RANDOM if ran_inductor else None
    )
    header = comparison.header
    settings = flatten({"inductor": header.compile.get("options", {})}) | flatten(header.config)
    return None if draws is None or settings.get(draws.switch) else draws


def allow_for_own_draws(
    outcome: Outcome, comparison: Comparison, draws: RandomSource, rerun: Rerun
) -> Outcome:
    """Sets those differences aside, and returns what a run that draws as eager does shows in their places."""
    random = _depending_on_draws(outcome.differences, comparison, rerun)
    if not random:
        return Outcome()
    observation = rerun(comparison.mode, Variant(config=dict(draws.aligning))) if draws.aligning else None
    aligned = replace(comparison, other=observation) if observation and observation.completed else None
    second = apply_checks("against eager", aligned) if aligned else Outcome()
    is_lined_up = aligned and not any(found.aspect in ("generator", "raises") for found in second.differences)
    reason = f"it depends on {draws.owner}'s own random numbers"
    outcome.set_aside(random, reason, is_random=True, is_compared_apart=bool(is_lined_up))
    if not (aligned and is_lined_up):
        reason = f"{draws.owner}'s draws cannot be lined up with eager's"
        outcome.leave_unchecked(random, reason, "Draw the numbers outside the program")
        return Outcome()
    wanted = {(found.check, place_of(found)) for found in random}
    second = Outcome(
        [
            found
            for found in second.differences
            if (found.check, place_of(found)) in wanted and found.aspect != "zero sign"
        ]
    )
    allow_for_noise(second, aligned, rerun)
    how = f"compared in a further run with {draws.switch}, which draws as eager does"
    config = tuple(draws.aligning.items())
    second.differences = [replace(found, config=config).with_detail(how) for found in second.differences]
    second.notes.insert(0, f"{places(random)}: {how}")
    return second


def _depending_on_draws(
    differences: list[Difference], comparison: Comparison, rerun: Rerun
) -> list[Difference]:
    drew = comparison.eager.drew_random_numbers
    varying: list[Difference] = []
    # One more seed even without a draw: a program can hide its draws by restoring the generator.
    for seed in range(1, (_SEEDS if drew else 1) + 1):
        varying += against_eager(comparison, rerun(eager_mode(), Variant(reseed=seed)))
        if len(covered(differences, varying)) == len(differences):
            return differences
    if drew and any(found.aspect == "values" for found in differences):
        # A rare outcome that the mode drew is one that no eager seed may show.
        again = rerun(comparison.mode, Variant(reseed=1))
        if again.completed:
            itself = replace(comparison, eager=comparison.other, other=again)
            varying += apply_checks("against eager", itself).differences
    return covered(differences, varying)
