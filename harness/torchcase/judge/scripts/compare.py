"""Compares a script with its eager run. Unlike a declared case's calls, a script's feed each other."""

import math
from collections.abc import Iterator
from dataclasses import replace

from torchcase.case.declaration import Header
from torchcase.checks.base.comparison import Comparison, end_alike
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.words import listing, plural
from torchcase.execute.observation import Observation
from torchcase.judge import coverage
from torchcase.judge.declared import mark_repeats, raising_in_eager
from torchcase.judge.evidence.reruns import Rerun, against_eager, always_with, covered
from torchcase.judge.evidence.same_inputs import on_the_same_inputs
from torchcase.judge.evidence.start_values import StartValueWriter, unlike_paths
from torchcase.judge.outcome import Outcome, apply_checks, filtered
from torchcase.judge.scripts.endings import later_ending, outside_calls, why_not_repeatable
from torchcase.judge.scripts.gradients import compare_with_gradients
from torchcase.judge.scripts.pairing import (
    StatementSkipper,
    is_about_the_compiler,
    keys_of,
    shared_keys,
    with_only,
)
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.tracing import Tracing
from torchcase.worker.protocol.variant import Variant

# A difference of these checks leaves the script's later values as they are in eager.
_CONFINED = ("strides", "stdout", "type")


def compare_script(first: Comparison, first_rerun: Rerun) -> Outcome:
    """Compares the calls that start as in eager as they ran, and the others in further runs."""
    whole, rerun = _with_missed_calls(first, first_rerun)
    runs, record = StatementSkipper(rerun), whole.other.answer.script
    assert record is not None
    has_an_end = any(not point.line for point in record.checkpoints)
    whole = replace(whole, eager=runs.run(eager_mode(), Variant(), keys_of(whole.other), has_an_end))
    keys = shared_keys(whole.eager, whole.other)
    as_run = replace(whole, eager=with_only(whole.eager, keys), other=with_only(whole.other, keys))

    comparison, paired = on_the_same_inputs(as_run, runs.paired(keys))
    comparison = replace(comparison, only=frozenset(_in_step(comparison)))
    outcome = compare_with_gradients(comparison, paired)
    _allow_for_clocks(outcome, comparison, paired)
    raised = [found for found in outcome.differences if found.exception]
    _drop_what_follows(outcome, comparison)
    latest = _compare_the_rest(outcome, whole, runs) or comparison
    mark_repeats(outcome, latest)

    outcome.differences += _of_exports(whole)
    # The script's own backward pass may raise what ours already has.
    kept = [(found.actual, found.particulars) for found in outcome.differences if found.check == "raises"]
    reported = {found.exception for found in raised if (found.actual, found.particulars) in kept}
    outcome.extend(filtered(outside_calls(as_run, reported), as_run))
    outcome.differences = [_with_other_sites(found, latest) for found in outcome.differences]
    outcome.setup_error = why_not_repeatable(first, first_rerun)
    outcome.omissions += _unpaired(whole, outcome)
    if not record.skipped:
        gaps = [*coverage.of_values(outcome, latest), *coverage.of_script(outcome, whole, rerun)]
        outcome.extend(filtered(gaps, latest))
    return outcome


def _with_missed_calls(comparison: Comparison, rerun: Rerun) -> tuple[Comparison, Rerun]:
    """Runs both sides again, if a call outside the sample turned out to be the first to run a graph."""
    record = comparison.other.answer.script
    missed = tuple(call.key for call in record.missed if not call.obstacle) if record else ()
    if not missed:
        return comparison, rerun
    fuller = always_with(rerun, also_recorded=missed)
    other = fuller(comparison.mode, Variant())
    return (replace(comparison, other=other), fuller) if other.completed else (comparison, rerun)


def _in_step(comparison: Comparison) -> Iterator[int]:
    for number, eager, other in comparison.pairs():
        if not ((eager.may_start_unlike or other.may_start_unlike) and unlike_paths(eager, other)):
            yield number


def _drop_what_follows(outcome: Outcome, comparison: Comparison) -> None:
    """Drops the calls after the first difference that start unlike eager's, since they only echo it."""
    timed = [found for found in outcome.differences if found.call or found.is_held]
    first = min(map(_moment, timed), default=math.inf)
    affected, has_raised = set(), False
    for number, eager, other in comparison.pairs():
        # In an export mode, the script goes on with eager's results.
        if number > first and not comparison.mode.traces and (has_raised or unlike_paths(eager, other)):
            affected.add(number)
            outcome.compared.remove(other.key)
        has_raised |= not end_alike(eager, other, "call")

    def follows(held: Difference) -> bool:
        earlier = (found for found in timed if _moment(found) < _moment(held))
        return any(found.check not in _CONFINED or found.aspect == held.aspect for found in earlier)

    outcome.drop([found for found in timed if (follows(found) if found.is_held else found.call in affected)])
    outcome.uncompared = [found for found in outcome.uncompared if found.call not in affected]


def _compare_the_rest(outcome: Outcome, whole: Comparison, runs: StatementSkipper) -> Comparison | None:
    """Compares the calls that are left, each from the values that it had in the mode."""
    if whole.header.ranks:
        return None
    has_raised = any(found.check == "raises" and found.call for found in outcome.differences)
    recovers = raising_in_eager(whole.eager) if has_raised and not whole.mode.traces else None
    other = _as_far_as_it_goes(outcome, whole, runs, recovers)
    outcome.extend(apply_checks("death", replace(whole, other=other)))
    eager = whole.eager if other is whole.other else runs.run(eager_mode(), Variant(), keys_of(other))
    keys = shared_keys(eager, other)
    only = frozenset(number for number, key in enumerate(keys, 1) if key not in outcome.compared)
    if not only:
        return None
    rest = replace(whole, eager=with_only(eager, keys), other=with_only(other, keys), only=only)
    starts = None
    if any(unlike_paths(*pair) for _, *pair in rest.pairs()):
        starts = StartValueWriter()
        for _, _, call in rest.pairs():
            starts.add(call.key, rest.other, call)

    def rerun(mode: Mode, variant: Variant) -> Observation:
        recovering = None if mode.is_eager else recovers
        changed = replace(variant, starts=starts.values if starts else None, recovers=recovering)
        return runs.paired(keys)(mode, changed).without_checkpoints()

    # What the script holds between its calls would be a mixture of two runs' values.
    rest = replace(rest, eager=rerun(eager_mode(), Variant()), other=rest.other.without_checkpoints())
    found = compare_with_gradients(rest, rerun)
    # Those exceptions are another run's, and their numbers mean nothing in the first.
    found.differences = [replace(one, exception=0) for one in found.differences]
    outcome.extend(found)
    return rest


def _as_far_as_it_goes(
    outcome: Outcome, whole: Comparison, runs: StatementSkipper, recovers: tuple[str, ...] | None
) -> Observation:
    """Returns the mode's run, or a further one if a failure has ended it or affected its later calls."""
    ending = whole.other.answer.raised
    if ending and is_about_the_compiler(ending) and whole.header.expect.raises not in ending.bases:
        run, skipped = runs.past_compiler_asserts(whole.mode)
        outcome.extend(filtered(map(later_ending, skipped[1:]), whole))
        return run
    has_calls_left = not set(keys_of(whole.eager)) <= outcome.compared
    if recovers is None:
        goes_on = bool(ending) and has_calls_left
    else:
        # An eager run that ends early may have further calls too.
        goes_on = has_calls_left or bool(ending and whole.eager.answer.raised)
    return runs.run(whole.mode, Variant(recovers=recovers), keys_of(whole.eager)) if goes_on else whole.other


def _allow_for_clocks(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> None:
    """Sets aside final values that vary in eager. They may be timings, which compiling moves a long way."""
    at_the_end = [found for found in outcome.differences if found.is_held and not found.call]
    if at_the_end:
        varying = against_eager(comparison, rerun(eager_mode(), Variant(dirty_memory=True)))
        outcome.set_aside(covered(at_the_end, varying), "it varies from one eager run to the next")


def _moment(found: Difference) -> float:
    return found.call + 0.5 * found.is_held if found.call else math.inf


def _with_other_sites(found: Difference, comparison: Comparison) -> Difference:
    """Names the other sites that it may come from: what shows outside a call, from any before it."""
    calls = comparison.other.answer.calls
    if found.is_held or (found.during == "script" and not found.exception):
        sites = [
            site for call in calls[: found.call or None] for site in (call.site, *call.inner_sites) if site
        ]
    else:
        sites = list(calls[found.call - 1].inner_sites) if 0 < found.call <= len(calls) else []
    others = tuple(dict.fromkeys(site for site in sites if found.site and site.where != found.site.where))
    if not others:
        return found
    places = listing(dict.fromkeys(site.where for site in others))
    return replace(found, other_sites=others).with_detail(f"it may also come from {places}")


def _of_exports(comparison: Comparison) -> Iterator[Difference]:
    """Checks what each export did to its module and its names, against the module itself."""
    record = comparison.other.answer.script
    header = Header(ignore=comparison.header.ignore)
    for traced in record.exports if record else ():
        source = Observation(Answer(tracing=Tracing(final_naming=traced.tracing.source_naming)))
        one = Comparison(
            header, mode_at(comparison.mode, traced.site), source, Observation(Answer(tracing=traced.tracing))
        )
        yield from (replace(found, site=traced.site) for found in apply_checks("every mode", one).differences)


def _unpaired(whole: Comparison, outcome: Outcome) -> Iterator[Omission]:
    eager, other = (set(keys_of(run)) - outcome.compared for run in (whole.eager, whole.other))
    first = len(outcome.compared) + 1
    if other:
        yield Omission(
            "values", f"{len(other)} {plural('call', len(other))} had no reference", from_call=first
        )
    if eager - other:
        yield Omission("values", f"{len(eager - other)} of eager's calls were not made", from_call=first)
