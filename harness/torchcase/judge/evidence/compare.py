"""Compares a mode's run with eager's, and sets aside the differences that further runs explain."""

from dataclasses import replace

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import GROSS, Difference, Omission
from torchcase.checks.base.words import place_of
from torchcase.checks.unchecked import unchecked
from torchcase.judge.evidence.derived_gradients import separate_gradients
from torchcase.judge.evidence.noise import allow_for_noise
from torchcase.judge.evidence.random_draws import allow_for_own_draws, own_draws
from torchcase.judge.evidence.reruns import Rerun, with_both_sides
from torchcase.judge.outcome import Outcome, apply_checks, places

# TF32 keeps three digits, so what it changes by more than this part of a value is a fault all the same.
_TF32_SHARE = 0.05
_FLUSHING = "on this torch, every Inductor kernel makes its process flush subnormal numbers to zero"


def compare_with_evidence(comparison: Comparison, rerun: Rerun) -> Outcome:
    def compare_without(outputs: tuple[str, ...]) -> Outcome | None:
        changed = with_both_sides(comparison, rerun, left_out=outputs)
        return _compare_on_device(*changed) if changed else None

    outcome = _compare_on_device(comparison, rerun)
    separate_gradients(outcome, comparison, compare_without)
    return outcome


def _compare_on_device(comparison: Comparison, rerun: Rerun) -> Outcome:
    outcome = _compare(comparison, rerun)
    if comparison.device != "cpu" and comparison.allows_rounding:
        _allow_for_tf32(outcome, comparison, rerun)
    if comparison.other.answer.process.generated_sort:
        _allow_for_ties(outcome, comparison, rerun)
    return outcome


def _compare(comparison: Comparison, rerun: Rerun) -> Outcome:
    outcome = apply_checks("against eager", comparison)
    outcome.compared = {call.key for _, _, call in comparison.pairs()}
    outcome.uncompared += [
        replace(unchecked("unreadable", one.reason, "Return what it holds"), place=one.place, call=one.call)
        for one in outcome.omissions
        if one.is_output
    ]
    flushing = [
        found for found in outcome.differences if (found.check, found.place) == ("globals", "flush to zero")
    ]
    if flushing and comparison.other.answer.process.kernels_flush:
        # It would fail every case, whatever the case is about. A value that it changes is still a finding.
        outcome.set_aside(flushing, _FLUSHING)
        outcome.warnings.append(_FLUSHING)
    draws = own_draws(comparison)
    if draws and (comparison.eager.drew_random_numbers or comparison.other.drew_random_numbers):
        outcome.differences = [found for found in outcome.differences if found.aspect != "generator"]
        reason = f"{draws.owner} draws its own numbers"
        outcome.omissions.append(Omission("globals", reason, "the random generator"))
    if draws and comparison.eager.drew_random_numbers and any(map(_is_gross, outcome.differences)):
        # Other draws are then the likelier cause, and perturbed runs would be spent on them in vain.
        in_aligned_run = allow_for_own_draws(outcome, comparison, draws, rerun)
        allow_for_noise(outcome, comparison, rerun)
        outcome.extend(in_aligned_run)
        return outcome
    allow_for_noise(outcome, comparison, rerun)
    if draws and outcome.differences:
        outcome.extend(allow_for_own_draws(outcome, comparison, draws, rerun))
    return outcome


def _is_gross(found: Difference) -> bool:
    return bool(found.magnitude and found.magnitude.error and found.magnitude.error > GROSS)


def _allow_for_tf32(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> None:
    """Drops what goes with TF32 off. cuDNN uses it by default, and each side picks its own kernels."""
    measured = [found for found in outcome.differences if found.numbers and found.aspect == "values"]
    if not measured:
        return
    from torchcase.judge.evidence.numeric_mismatch import NumericMismatch

    mismatches = (NumericMismatch(found, allows_rounding=True) for found in measured)
    small = [mismatch for mismatch in mismatches if mismatch.share < _TF32_SHARE]
    changed = with_both_sides(comparison, rerun, without_tf32=True) if small else None
    gone = _gone_in(changed, [mismatch.difference for mismatch in small]) if changed else []
    if gone:
        outcome.drop(gone)
        size = max(mismatch.found.largest for mismatch in small if mismatch.difference in gone)
        outcome.notes.append(
            f"{places(gone)}: differs from eager by up to {size:.2g}, and agrees with TF32 off"
        )


def _allow_for_ties(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> None:
    """Drops what depends on the order of equal keys, which an unstable sort may choose."""
    in_values = [found for found in outcome.differences if found.aspect in ("values", "zero sign")]
    changed = with_both_sides(comparison, rerun, orders_ties=True) if in_values else None
    if changed is None:
        return
    calls = changed[0].eager.answer.calls
    # Call 0 is a script's end.
    tied = [found for found in in_values if any(call.follows_ties for call in calls[: found.call or None])]
    if gone := _gone_in(changed, tied):
        outcome.drop(gone)
        outcome.notes.append(f"{places(gone)}: compared with a stable sort, since the keys have ties")


def _gone_in(changed: tuple[Comparison, Rerun], differences: list[Difference]) -> list[Difference]:
    """Returns those of the differences that a pair of further runs does not have."""
    remaining = _compare(*changed).differences
    if any(found.check == "raises" for found in remaining):
        return []
    staying = {(place_of(found), found.call) for found in remaining}
    return [found for found in differences if (place_of(found), found.call) not in staying]
