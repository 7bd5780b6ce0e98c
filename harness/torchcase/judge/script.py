"""Weighs a script against its eager run. Unlike a declared case's calls, a script's feed each other."""

import math
from collections.abc import Iterator
from dataclasses import replace

from torchcase.case.declaration import Header
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.words import listing, plural
from torchcase.checks.compare.tree import tensors_in
from torchcase.execute.observation import Observation
from torchcase.judge.endings import outside_calls, why_not_repeatable
from torchcase.judge.evidence import weigh
from torchcase.judge.pairing import shared_keys, start_alike, with_only
from torchcase.judge.variation import Rerun, Variation, against_eager, covered
from torchcase.judge.weighed import Weighed, apply_checks, sifted
from torchcase.modes import eager_mode
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Answer


def weigh_script(whole: Comparison, rerun: Rerun) -> Weighed:
    keys = shared_keys(whole.eager, whole.other)

    def paired(mode: Mode, variation: Variation) -> Observation:
        return with_only(rerun(mode, variation), keys)

    comparison = replace(whole, eager=with_only(whole.eager, keys), other=with_only(whole.other, keys))
    weighed = weigh(comparison, paired)
    _allow_for_clocks(weighed, comparison, paired)
    weighed.absorb(_gradients(comparison, paired))
    raised = [found for found in weighed.differences if found.exception]
    _stop_at_first(weighed, comparison)
    weighed.differences += _of_exports(whole)
    # The script's own backward pass may raise what ours already has.
    kept = [(found.actual, found.particulars) for found in weighed.differences if found.check == "raises"]
    reported = {found.exception for found in raised if (found.actual, found.particulars) in kept}
    weighed.absorb(sifted(outside_calls(comparison, reported), comparison))
    weighed.differences = [_with_other_sites(found, comparison) for found in weighed.differences]
    weighed.flaw = why_not_repeatable(whole, rerun)
    weighed.omissions += _unpaired(whole, len(keys))
    weighed.warnings += dict.fromkeys(one.text for one in weighed.omissions if one.is_warning)
    calls, programs = len(keys), len({key.rpartition(" ")[0] for key in keys})
    weighed.notes.append(
        f"paired with eager's: {calls} {plural('call', calls)} of {programs} {plural('program', programs)}"
    )
    return weighed


def _allow_for_clocks(weighed: Weighed, comparison: Comparison, rerun: Rerun) -> None:
    """A script may keep its timings in a tensor, and compiling moves those further than any repeat does."""
    at_the_end = [found for found in weighed.differences if found.is_held and not found.call]
    if at_the_end:
        varying = against_eager(comparison, rerun(eager_mode(), Variation(dirty_memory=True)))
        weighed.set_aside(covered(at_the_end, varying), "it varies from one eager run to the next")


def _gradients(comparison: Comparison, rerun: Rerun) -> Weighed:
    """In further runs, since a backward pass of ours fires hooks and changes what is compiled."""
    learning = {
        number
        for number, eager, _ in comparison.calls()
        if comparison.mode_of(number).recipe.differentiable
        and any(tensor.requires_grad for _, tensor in tensors_in(eager.output))
    }
    if not (learning and comparison.header.grad) or comparison.ignores("gradients"):
        return Weighed()

    def differentiating(mode: Mode, variation: Variation) -> Observation:
        return rerun(mode, replace(variation, differentiates=True))

    eager, other = (differentiating(mode, Variation()) for mode in (eager_mode(), comparison.mode))
    both = replace(comparison, eager=eager, other=other)
    if not (eager.completed and other.completed):
        died = apply_checks("death", both) if eager.completed else Weighed()
        return died if died.differences else Weighed(omissions=_not_differentiated(learning))
    weighed = weigh(both, differentiating)
    refused = {number for number, call in enumerate(eager.answer.calls, 1) if call.raised}
    kept = [
        found
        for found in weighed.differences
        if found.call in learning - refused
        and (
            found.of_gradient
            or found.aspect == "freed"
            or (found.check, found.during) == ("raises", "backward")
        )
    ]
    omissions = [one for one in weighed.omissions if one.check == "gradients"]
    omissions += [
        Omission("gradients", "eager cannot differentiate it", f"call {n}")
        for n in sorted(learning & refused)
    ]
    reached = min(len(eager.answer.calls), len(other.answer.calls))
    omissions += _not_differentiated({number for number in learning if number > reached})
    return Weighed(kept, omissions, notes=[note for note in weighed.notes if note.startswith("gradient")])


def _not_differentiated(calls: set[int]) -> list[Omission]:
    """Our backward passes may end a script early, as when it counts the calls of a hook."""
    numbers = f"{plural('call', len(calls))} {listing(map(str, sorted(calls)))}"
    reason = f"the gradients of {numbers} were not compared: the run that differentiates them ended early"
    return [Omission("gradients", reason, is_warning=True)] if calls else []


def _stop_at_first(weighed: Weighed, comparison: Comparison) -> None:
    """After the first difference, a call is compared only if it is at another site and starts as in eager."""
    eager, other = comparison.eager.answer.calls, comparison.other.answer.calls
    timed = [found for found in weighed.differences if found.call or found.is_held]
    first = min(map(_moment, timed), default=math.inf)
    spoilt: set[str] = set()
    passed_over = []
    for number, (ours, theirs) in enumerate(zip(eager, other, strict=False), 1):
        where = theirs.site.where if theirs.site else ""
        if number > first and (where in spoilt or not (comparison.mode.traces or start_alike(ours, theirs))):
            passed_over.append(number)
        elif any(_moment(found) == number and _reaches_the_script(found) for found in timed):
            spoilt.add(where)
    weighed.drop([one for one in timed if _moment(one) > first and (one.is_held or one.call in passed_over)])
    if passed_over:
        reason = f"{len(passed_over)} of the later calls were not compared, since they follow a difference"
        # Once that difference is blessed, nothing else would say that a whole site goes unseen.
        hides_a_site = any((site := other[n - 1].site) and site.where not in spoilt for n in passed_over)
        weighed.omissions.append(
            Omission("values", reason, is_warning=hides_a_site, from_call=passed_over[0])
        )


def _moment(found: Difference) -> float:
    return found.call + 0.5 * found.is_held if found.call else math.inf


def _reaches_the_script(found: Difference) -> bool:
    return not (found.of_gradient or found.during == "backward")


def _with_other_sites(found: Difference, comparison: Comparison) -> Difference:
    """What shows outside a call may come from any before it."""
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
    """What tracing did to each module and its names. The reference for those is the module itself."""
    record = comparison.other.answer.script
    header = Header(ignore=comparison.header.ignore)
    for traced in record.exports if record else ():
        source = Observation(Answer(final_naming=traced.answer.source_naming))
        one = Comparison(header, mode_at(comparison.mode, traced.site), source, Observation(traced.answer))
        yield from (replace(found, site=traced.site) for found in apply_checks("every mode", one).differences)


def _unpaired(comparison: Comparison, count: int) -> Iterator[Omission]:
    eager, other = comparison.eager.answer, comparison.other.answer
    assert other.script is not None
    reasons = [f"{calls} were not compared" for calls in other.script.unrecorded]
    if other.script.cut_off_after:
        reasons.append(f"the script was cut off after {other.script.cut_off_after:,} calls")
    if len(other.calls) > count:
        why = "eager does not make them with the same tensors"
        if eager.raised:
            why = f"eager ends at {eager.raised.line} with {eager.raised.name}"
        reasons.append(f"{len(other.calls) - count} of {len(other.calls)} calls were not compared: {why}")
    if len(eager.calls) > count and not (other.raised or other.script.refusals):
        reasons.append(f"{len(eager.calls) - count} of eager's {len(eager.calls)} calls were not made")
    return (Omission("values", reason, is_warning=True, from_call=count + 1) for reason in reasons)
