"""Compares a declared case with its eager run, call by call.

The calls behind one that raised are compared in a further run, so a known failure does not hide another.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from torchcase.checks.base.comparison import Comparison, end_alike
from torchcase.execute.observation import Observation
from torchcase.judge import coverage
from torchcase.judge.evidence.compare import compare_with_evidence
from torchcase.judge.evidence.reruns import Rerun
from torchcase.judge.evidence.same_inputs import on_the_same_inputs, without_lasting_state
from torchcase.judge.outcome import Outcome, apply_checks, filtered
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.results import Magnitude


def compare_declared(comparison: Comparison, rerun: Rerun) -> Outcome:
    comparison, rerun = without_lasting_state(*on_the_same_inputs(comparison, rerun))
    outcome = compare_with_evidence(comparison, rerun)
    failed = next((n for n, eager, other in comparison.pairs() if not end_alike(eager, other, "call")), 0)
    later = frozenset(range(failed + 1, len(comparison.eager.answer.calls) + 1))
    if failed and later and not comparison.header.ranks:
        recovers = raising_in_eager(comparison.eager)

        def recovering(mode: Mode, variant: Variant) -> Observation:
            return rerun(mode, variant if mode.is_eager else replace(variant, recovers=recovers))

        other = recovering(comparison.mode, Variant())
        outcome.extend(apply_checks("death", replace(comparison, other=other)))
        if other.completed:
            comparison = replace(comparison, other=other, only=later)
            rest = compare_with_evidence(comparison, recovering)
            rest.differences = [found for found in rest.differences if found.call]
            outcome.extend(rest)
            mark_repeats(outcome, comparison)
    outcome.extend(filtered(coverage.of_values(outcome, comparison), comparison))
    return outcome


def raising_in_eager(eager: Observation) -> tuple[str, ...]:
    return tuple(call.key for call in eager.answer.calls if call.raised)


def mark_repeats(outcome: Outcome, comparison: Comparison) -> None:
    """Marks a later call that fails alike as no news, if it raises or runs one graph on the same shapes.

    An exception's magnitude counts its calls, so that its `known` entry still notices when it spreads.
    """
    calls = comparison.other.answer.calls
    in_calls = [
        (index, found)
        for index, found in enumerate(outcome.differences)
        if 0 < found.call <= len(calls)
        and not (found.is_held or found.of_gradient or found.during == "backward")
    ]
    counts = Counter(found.folding_key for _, found in in_calls)
    seen: set[Hashable] = set()
    for index, found in sorted(in_calls, key=lambda pair: pair[1].call):
        call, like = calls[found.call - 1], found.folding_key
        if found.check == "raises":
            size = Magnitude(counts[like], None) if len(calls) > 1 else None
            outcome.differences[index] = replace(found, is_repeat=like in seen, magnitude=size)
        else:
            like = like, call.program, coverage.form_of(call)
            outcome.differences[index] = replace(found, is_repeat=like in seen and not call.new_graphs)
        seen.add(like)
