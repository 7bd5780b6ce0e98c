"""The `raises` check: an exception on one side only, of another class, or not the program's own."""

from collections.abc import Iterator
from dataclasses import replace

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison, end_alike, is_same_exception
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.compare.held import paired_checkpoints
from torchcase.execute.observation import Observation
from torchcase.worker.protocol.calls import Raised
from torchcase_reports.formats.volatile import is_bare

UNDECLARED = Wording("eager raised {actual}{account}", quotes=True)
ONLY_EAGER = Wording("eager raised {expected}, {side} returned", quotes=True)
ONLY_OTHER = Wording("eager returned, {side} raised {actual}{account}", quotes=True)
BOTH = Wording("eager raised {expected}{origin}, {side} raised {actual}{account}", quotes=True)
CALL_COUNT = Wording("`calls` gave {expected} calls in eager and {actual} when {side}")
_DURING = {"call": "", "script": "", "calls": " in `calls`", "observe": " in observe()"}


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    if comparison.header.script:
        yield from _in_script(comparison)
        return
    eager_calls, other = comparison.eager.answer.calls, comparison.other.answer
    if other.raised and not other.calls:
        first = eager_calls[0].raised
        if first and is_same_exception(first, other.raised):
            yield Omission(
                "values", f"{other.raised.stage} raised {first.name}, as eager's first call does", from_call=1
            )
        else:
            yield mismatch(0, first, other.raised)
        return
    for number, eager, call in comparison.pairs():
        stages = ("call", "backward") if comparison.mode.recipe.differentiable else ("call",)
        if not all(end_alike(eager, call, stage) for stage in stages):
            yield mismatch(number, eager.raised, call.raised)
        if comparison.only is None and not end_alike(eager, call, "call"):
            return
    if other.raised:
        yield mismatch(0, None, other.raised)
    elif len(other.calls) != len(eager_calls) and not (
        other.declared.source_changed or _device_failed(comparison)
    ):
        yield Difference(
            "values", "structure", CALL_COUNT, "", 0, str(len(eager_calls)), str(len(other.calls))
        )


def _in_script(comparison: Comparison) -> Iterator[Difference | Omission]:
    """Checks a script's calls and its backward passes. The judge looks at its other exceptions."""
    other = comparison.other.answer
    for number, ours, theirs in comparison.pairs():
        if not all(end_alike(ours, theirs, stage) for stage in ("call", "backward")):
            found = mismatch(number, ours.raised, theirs.raised)
            yield (
                found
                if _displaces(ours.raised, theirs.raised)
                else unless_expected(found, theirs.raised, other.raised)
            )
    for number, in_eager, point in paired_checkpoints(comparison):
        if not is_same_exception(in_eager.raised, point.raised):
            found = replace(mismatch(number, in_eager.raised, point.raised), line=point.line, is_held=True)
            yield unless_expected(found, point.raised, other.raised)


def _displaces(eager: Raised | None, other: Raised | None) -> bool:
    """Says whether a fault has replaced the program's own exception, which a test would not notice."""
    if eager is None or other is None or not eager.is_programs_own or other.stage != "call":
        return False
    # With `fullgraph`, Dynamo refuses a program that raises, and the test may ask for just that.
    is_refusal = any(name in other.bases for name in ("Unsupported", "UserError"))
    return not (is_refusal or (eager.summary and eager.summary in f"{other.summary}\n{other.text}"))


def unless_expected(found: Difference, raised: Raised | None, ending: Raised | None) -> Difference | Omission:
    # If it went on to end the script, it was not the one that was asked for.
    got_out = bool(raised and ending and ending.number == raised.number and not ending.is_expected)
    if raised is None or not raised.is_expected or got_out:
        return found
    reason = f"the site raised {raised.name} where the code expects an exception"
    return Omission("raises", reason, raised.line)


def _device_failed(comparison: Comparison) -> bool:
    return any(
        call.device_failed for side in (comparison.eager, comparison.other) for call in side.answer.calls
    )


def undeclared(eager: Observation, declared: str | None) -> Difference | None:
    """Reports an exception in eager that the header does not declare. A typo would pass otherwise."""
    for number, call in enumerate(eager.answer.calls, 1):
        if call.raised and declared not in call.raised.bases:
            hint = f'If that is intended, declare expect.raises = "{call.raised.name}".'
            if call.raised.stage == "backward":
                hint += " To leave the backward pass out, set grad = false."
            if "device" in call.raised.summary and "cpu" in call.raised.summary.lower():
                hint += (
                    " On another device, `from_numpy` and `Generator()` still make CPU objects: move them."
                )
            return replace(mismatch(number, None, call.raised), wording=UNDECLARED).with_detail(hint)
    return None


def mismatch(number: int, eager: Raised | None, other: Raised | None) -> Difference:
    blank = Difference("raises", "raises", ONLY_EAGER, call=number, expected=eager.name if eager else "")
    if other is None:
        assert eager is not None
        return replace(blank, during=eager.stage, detail=f"eager: {eager.summary}\n{eager.traceback}".strip())
    when = _DURING.get(other.stage, f" in {other.stage}")
    return replace(
        blank,
        wording=BOTH if eager else ONLY_OTHER,
        actual=other.name,
        exception=other.number,
        during=other.stage,
        raised_at=other.raised_at if other.stage == "export" else "",
        origin=other.origin if is_bare(other.summary) else "",
        users_origin=other.users_origin,
        particulars={
            "account": f"{when}: {other.summary}" if other.summary else when,
            "origin": _which(eager, other) if eager and eager.name == other.name else "",
        },
        detail="\n".join(filter(None, (other.text, other.traceback, _whence(other)))),
    )


def _which(eager: Raised, other: Raised) -> str:
    """Tells apart two classes of one name, one class in two stages, and two errors of one class."""
    is_alike = eager.type == other.type and (eager.stage == "backward") == (other.stage == "backward")
    return f" ({eager.summary or 'with no message'})" if is_alike else f" ({eager.type}, in {eager.stage})"


def _whence(raised: Raised) -> str:
    """Says where it was raised, if neither the message nor the user's own frames do."""
    statement = raised.origin.partition(": ")[2]
    return (
        f"raised in {raised.origin}" if is_bare(raised.summary) and statement not in raised.traceback else ""
    )


def is_declared(context: ProbeContext, error: str) -> str:
    """Returns an expression for whether `error` is of the class in `expect.raises`."""
    return f"{context.header.expect.raises!r} in [kind.__name__ for kind in type({error}).__mro__]"


def _probe(context: ProbeContext) -> Probe:
    finding, backward = context.finding, context.finding.during == "backward"
    if not (finding.expected or context.header.expect.raises):
        return Probe(backward=backward, evidence=finding.actual)
    if context.mode.is_eager:
        lines = ("if isinstance(output, Exception):", f"    assert {is_declared(context, 'output')}, output")
        return Probe(after=lines, backward=backward, catches=True)
    seen = 'type(output).__name__ if isinstance(output, Exception) else "no exception"'
    if finding.expected == finding.actual:
        seen = 'repr(output) if isinstance(output, Exception) else "no exception"'
    return Probe(
        seen=seen, backward=backward, catches=True, evidence=f"AssertionError|{finding.actual}".rstrip("|")
    )


CHECKS = (Check("raises", find, _probe, position=10),)
