"""The `raises` check: an exception on one side only, or of another class."""

from collections.abc import Iterator

from torchcase.checks.comparison import Comparison, Difference, Outcome, raised_by
from torchcase.execute.observation import Raised
from torchcase.modes.names import is_aoti
from torchcase_reports.formats.results import NotCompared

_DURING = {"call": "", "calls": " in `calls`", "observe": " in observe()"}


def raises(comparison: Comparison) -> Iterator[Outcome]:
    eager_calls, other = comparison.eager.answer.calls, comparison.other.answer
    if other.raised and not other.calls:
        first = eager_calls[0].raised
        if first and first.type == other.raised.type:
            yield NotCompared(
                "values", f"{other.raised.stage} raised {_name(first)}, as eager's first call does"
            )
        else:
            yield _mismatch(comparison, 0, first, other.raised)
        return
    for number, (eager, call) in enumerate(zip(eager_calls, other.calls, strict=False), 1):
        if raised_by(eager, "call") != raised_by(call, "call"):
            yield _mismatch(comparison, number, eager.raised, call.raised)
            return
        if raised_by(eager, "backward") != raised_by(call, "backward") and not is_aoti(comparison.mode):
            yield _mismatch(comparison, number, eager.raised, call.raised)
    if other.raised:
        yield _mismatch(comparison, 0, None, other.raised)
    elif len(other.calls) != len(eager_calls) and not other.source_changed:
        what = f"`calls` gave {len(eager_calls)} calls in eager and {len(other.calls)} when {comparison.side}"
        yield Difference("values", "", 0, what, "structure")


def undeclared(comparison: Comparison) -> Iterator[Difference]:
    """Without this, a typo in a case would pass by raising on both sides."""
    declared = comparison.header.expect.raises
    for number, call in enumerate(comparison.other.answer.calls, 1):
        if call.raised and declared not in call.raised.bases:
            hint = f'If that is intended, declare expect.raises = "{_name(call.raised)}".'
            if call.raised.stage == "backward":
                hint += " To leave the backward pass out, set grad = false."
            what = f"eager {_outcome(call.raised)}"
            detail = "\n".join(filter(None, (_detail(call.raised), hint)))
            yield Difference("raises", "", number, what, "raises", detail, call.raised.stage)
            return


def _mismatch(comparison: Comparison, number: int, eager: Raised | None, other: Raised | None) -> Difference:
    raised = other or eager
    assert raised is not None
    first = f"eager raised {_name(eager)}" if eager else "eager returned"
    second = f"{comparison.side} {_outcome(other)}" if other else f"{comparison.side} returned"
    if eager and other and _name(eager) == _name(other):
        first += f" ({eager.type}, in {eager.stage})"
    detail = _detail(raised) if other else f"eager: {raised.summary}\n{raised.traceback}".strip()
    return Difference("raises", "", number, f"{first}, {second}", "raises", detail, raised.stage)


def _outcome(raised: Raised) -> str:
    during = _DURING.get(raised.stage, f" in {raised.stage}")
    return f"raised {_name(raised)}{during}" + (f": {raised.summary}" if raised.summary else "")


def _detail(raised: Raised) -> str:
    return "\n".join(filter(None, (raised.text, raised.traceback)))


def _name(raised: Raised) -> str:
    return raised.type.rpartition(".")[2]
