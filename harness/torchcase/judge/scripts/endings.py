"""Judges a script's exceptions outside its calls: a site's refusal, and the one that ends the script."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.raises import UNDECLARED, mismatch, unless_expected
from torchcase.execute.observation import Observation
from torchcase.judge.evidence.reruns import Rerun
from torchcase.modes import eager_mode
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.calls import Raised
from torchcase.worker.protocol.variant import Variant

AT_SITE = Wording("the site raised {actual}{account}", quotes=True)
ENDED = Wording("ended by {actual}{account}", quotes=True)
BOTH_ENDED = Wording(ENDED.steady, "; it fails without the compiler too", quotes=True)
OWN_FAILURE = Wording("the test fails by itself, before any site, with {actual}{account}", quotes=True)
# The aspect of an exception that ends the script at the same line in eager.
SHARED_ENDING = "shared ending"


def outside_calls(comparison: Comparison, reported: Collection[int]) -> Iterator[Difference | Omission]:
    """Reports those exceptions, but for the ones whose numbers are `reported` already."""
    eager, other = comparison.eager.answer, comparison.other.answer
    numbers, ending = set(reported), other.raised
    in_eager = {(one.site.where, one.type) for one in _of_the_program(eager) if one.site}
    for refusal in _unpaired(eager, other):
        if not (refusal.site and (refusal.site.where, refusal.type) in in_eager):
            found = replace(mismatch(0, None, refusal), wording=AT_SITE, site=refusal.site, line=refusal.line)
            yield unless_expected(found, refusal, ending)
            numbers.add(refusal.number)
    if ending and not (ending.number and ending.number in numbers):
        yield from _ending(comparison, ending)


def later_ending(ending: Raised) -> Difference:
    """Reports an assert that fails too, once the one that ends the script is gone past."""
    found = replace(mismatch(0, None, ending), wording=ENDED, line=ending.line, aspect=SHARED_ENDING)
    return found.with_detail("found in a further run, which went past the assert before it")


def before_any_site(eager: Observation) -> Difference | None:
    """Reports a failure that cannot be about the compiler, nor about what we hand back in its place."""
    record, ending = eager.answer.script, eager.answer.raised
    if record is None or ending is None or record.used_site:
        return None
    if record.met_site and ending.name in ("AssertionError", "AttributeError"):
        return None
    # It is the same fault as that of the declared case that it shrinks to.
    found = replace(
        mismatch(0, None, ending),
        wording=OWN_FAILURE,
        form=UNDECLARED.steady,
        line=ending.line,
        stage="eager",
    )
    return found.with_detail("Each test runs alone, without those that come before it.")


def why_not_repeatable(comparison: Comparison, rerun: Rerun) -> str:
    """Says why, if the mode's run ends because of what eager's left behind, such as a folder."""
    first, ending = comparison.eager.answer.raised, comparison.other.answer.raised
    if ending is None or ending.site or (first and first.line == ending.line):
        return ""
    again = rerun(eager_mode(), Variant(afresh=True)).answer.raised
    if again is None or (again.line, again.type) != (ending.line, ending.type):
        return ""
    return (
        f"{ending.line}: eager raises {again.name} here in its second run, but not in its first: "
        f"{again.summary}. It is run several times, so make it repeatable, as with a temporary folder."
    )


def _of_the_program(eager: Answer) -> Iterator[Raised]:
    assert eager.script is not None
    yield from (call.raised for call in eager.calls if call.raised)
    yield from (one for one in eager.script.refusals if one.stage == "call")


def _unpaired(eager: Answer, other: Answer) -> Iterator[Raised]:
    assert eager.script is not None and other.script is not None
    yield from other.script.refusals
    paired = {point.key for point in eager.script.checkpoints}
    yield from (
        point.raised for point in other.script.checkpoints if point.raised and point.key not in paired
    )


def _ending(comparison: Comparison, ending: Raised) -> Iterator[Difference | Omission]:
    if comparison.header.expect.raises in ending.bases:
        return
    if ending.is_expected:
        yield Omission("raises", "the test is expected to fail, and ends there", ending.line)
        return
    eager, other = comparison.eager.answer, comparison.other.answer
    site = ending.site or (other.calls[-1].site if other.calls else next(reversed(other.sites), None))
    found = replace(mismatch(0, None, ending), wording=ENDED, site=site, line=ending.line)
    at_one_line = eager.raised and (eager.raised.line, eager.raised.type) == (ending.line, ending.type)
    # Export raises where the program itself does.
    at_one_site = ending.site and any(one.site == ending.site for one in _of_the_program(eager))
    if not (at_one_line or at_one_site):
        yield found
    elif ending.name == "AssertionError" and not ending.site:
        yield _shared(found).with_detail("An assert about the compiler does that too.")
    else:
        yield _shared(found).with_detail(f'If that is intended, declare expect.raises = "{ending.name}".')


def _shared(found: Difference) -> Difference:
    return replace(found, wording=BOTH_ENDED, aspect=SHARED_ENDING)
