"""The `expect` check: the header's own values, which hold eager to account too."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import UNSET

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.places import root_of, steps_of
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import listing, shorten
from torchcase.checks.compare.tree import describe
from torchcase.checks.compare.value_probe import closeness
from torchcase.checks.raises import is_declared
from torchcase.checks.stdout import CAPTURE, CAPTURING
from torchcase.modes.mode import literal
from torchcase.worker.protocol.values import Node
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.formats.results import Elements
from torchcase_reports.formats.volatile import has_fraction

NOT_RAISED = Wording("expected a call to raise {expected}, but none did")
NOT_RETURNED = Wording("expected a value, but the call raised")
NOT_PRINTED = Wording("expected it to contain {expected}", ", got {actual}")
NO_SUCH_KEY = Wording("observe() gave no such key. {hint}", quotes=True)
CALL_COUNT = Wording("expect.outputs has {expected} values, but there were {actual} calls")
# The header's side never varies. The other side does only where it has a fraction.
OTHER_VALUE = Wording("expected {expected}, got {actual}{extent}")
OTHER_FRACTION = Wording("expected {expected}, got ", "{actual}{extent}")


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    expected, answer = comparison.header.expect, comparison.other.answer
    if answer.declared.source_changed and expected != type(expected)():
        yield Omission("expect", "the calls after the generator changed the source were not made")
        return
    raised = [error for error in (answer.raised, *(call.raised for call in answer.calls)) if error]
    if expected.raises and not any(expected.raises in error.bases for error in raised):
        yield Difference("expect", "raises", NOT_RAISED, expected=expected.raises)
    yield from _outputs(comparison)
    for name, declared, finder in (
        ("stdout", expected.stdout, _stdout),
        ("observe", expected.observe, _observed),
    ):
        if declared and name in comparison.mode.checks_left_out:
            yield Omission("expect", comparison.mode.checks_left_out[name], f"expect.{name}")
        elif declared:
            yield from finder(comparison)


def _outputs(comparison: Comparison) -> Iterator[Difference]:
    expected, calls = comparison.header.expect, comparison.other.answer.calls
    wanted = {len(calls): expected.output} if expected.output is not UNSET and calls else {}
    if expected.outputs is not UNSET and calls:
        wanted = dict(enumerate(expected.outputs, 1))
        if len(wanted) != len(calls):
            yield Difference("expect", "structure", CALL_COUNT, "", 0, str(len(wanted)), str(len(calls)))
            return
    for number, value in wanted.items():
        call = calls[number - 1]
        if call.output:
            for found in _match(comparison, value, call.output["output"], "output"):
                yield replace(found, call=number)
        # Among several outputs, TOML cannot leave out the one of a call that is declared to raise.
        elif call.raised and not (expected.outputs is not UNSET and expected.raises in call.raised.bases):
            yield Difference("expect", "raises", NOT_RETURNED, "output", number)


def _stdout(comparison: Comparison) -> Iterator[Difference]:
    printed = comparison.other.printed
    if printed is not None and not comparison.other.printed_expected_text:
        text = b"".join(call.text[:200] for call in printed[:20]).decode(errors="backslashreplace")
        wanted = comparison.header.expect.stdout or ""
        yield Difference(
            "expect", "stdout", NOT_PRINTED, "stdout", 0, repr(shorten(wanted)), repr(shorten(text))
        )


def _observed(comparison: Comparison) -> Iterator[Difference]:
    answer = comparison.other.answer
    observed = answer.declared.observed or {}
    for key, value in comparison.header.expect.observe.items():
        place = f"observe.{key}"
        if place in observed:
            yield from _match(comparison, value, observed[place], place)
        elif not answer.raised:
            hint = nearest(place, observed) if observed else "Define observe() to return it."
            yield Difference("expect", "structure", NO_SUCH_KEY, place, particulars={"hint": hint})


def _match(comparison: Comparison, value: Any, node: Node, place: str) -> Iterator[Difference]:
    mismatch = _unmet(place, shorten(repr(value), 80), shorten(_show(node), 80))
    if (node.tensor and node.tensor.elements) or node.kind == "number":
        yield from _match_numbers(comparison, value, node, mismatch)
    elif isinstance(value, list) and (node.kind == "sequence" or node.tensor):
        if len(value) != len(node.items):
            yield mismatch
            return
        for item, (step, child) in zip(value, node.items.items(), strict=True):
            yield from _match(comparison, item, child, place + step)
    elif isinstance(value, dict) and node.kind in ("mapping", "object", "sequence"):
        steps = {key: _step_to(key, node) for key in value}
        if not all(steps.values()) or (node.kind == "mapping" and len(value) != len(node.items)):
            yield _unmet(place, f"the keys {listing(value, 8)}", listing(node.children, 8) or "none")
            return
        for key, step in steps.items():
            yield from _match(comparison, value[key], node.children[step], place + step)
    elif not _same_scalar(value, node):
        yield mismatch


def _unmet(place: str, expected: str, actual: str, elements: Elements | None = None) -> Difference:
    # Another wrong value is another fault, unless rounding may have changed it.
    wording, form = (OTHER_FRACTION, "") if has_fraction(actual) else (OTHER_VALUE, f"got {actual}")
    return Difference("expect", "values", wording, place, 0, expected, actual, elements=elements, form=form)


def _step_to(key: str, node: Node) -> str:
    """Finds the child that a TOML key means, which may be a string, an attribute or an integer."""
    return next((step for step in (f"[{key!r}]", f".{key}", f"[{key}]") if step in node.children), "")


def _same_scalar(value: Any, node: Node) -> bool:
    if isinstance(value, str):
        # TOML has no None, dtype or device, so those are written as they print.
        return node.kind in ("string", "scalar") and node.type not in ("int", "bool") and value == node.text
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return isinstance(value, int) and node.kind == "scalar" and repr(value) == node.text


def _match_numbers(
    comparison: Comparison, value: Any, node: Node, mismatch: Difference
) -> Iterator[Difference]:
    import numpy

    from torchcase.checks.base.flat import Flat
    from torchcase.checks.compare import numbers, numerics

    actual = numbers.numbers_of(node, comparison.other)
    assert actual is not None
    try:
        wanted = numpy.array(value)
        wanted = (
            wanted.astype(complex)
            if wanted.dtype.kind == "U" and actual.elements.dtype.kind == "c"
            else wanted
        )
    except ValueError:
        wanted = numpy.array(None)
    if wanted.dtype.kind not in "biufc":
        yield mismatch
    elif wanted.size == 0 and wanted.shape == actual.shape[: wanted.ndim]:
        return
    elif wanted.shape != actual.shape and not (wanted.ndim == 0 and actual.elements.size == 1):
        shapes = _unmet(mismatch.place, f"shape {list(wanted.shape)}", f"shape {list(actual.shape)}")
        yield replace(shapes, aspect="shape")
    else:
        flat, dtype = Flat.of(wanted.reshape(actual.shape)), numbers.dtype_of(node, actual)
        wrong = numerics.outside_tolerance(flat, actual, dtype, comparison.header.tolerance)
        if wrong.any():
            yield _unmet(mismatch.place, *numbers.worst_of(flat, actual, wrong)[:3])


def _show(node: Node) -> str:
    if node.kind == "sequence":
        return f"[{', '.join(map(_show, list(node.children.values())[:20]))}]"
    if node.kind in ("number", "scalar", "string"):
        return repr(node.text) if node.kind == "string" else node.text
    return describe(node)


def _probe(context: ProbeContext) -> Probe:
    finding, expected = context.finding, context.header.expect
    if finding.aspect == "stdout":
        line = f'assert {expected.stdout!r} in "".join(printed), printed'
        return Probe(setup=CAPTURE, after=(line,), around=CAPTURING)
    if finding.aspect == "raises" and finding.place:
        return Probe(after=("assert not isinstance(output, Exception), repr(output)",), catches=True)
    if finding.aspect == "raises":
        line = f'assert any({is_declared(context, "output")} for output in outputs), "nothing raised it"'
        return Probe(after=(line,), catches=True)
    if finding.aspect == "structure" and finding.place:
        return Probe(after=(f"assert {finding.place.removeprefix('observe.')!r} in observe(), observe()",))
    if finding.aspect == "structure":
        return Probe(after=(f"assert len(outputs) == {finding.expected}, len(outputs)",))
    return Probe(after=(f"found = {context.value}", *_is_equal(context, _declared_value(context))))


def _declared_value(context: ProbeContext) -> object:
    finding, expected = context.finding, context.header.expect
    wanted: Any = expected.output
    try:
        if root_of(finding.place) == "observe":
            wanted = expected.observe
        elif expected.outputs is not UNSET:
            wanted = expected.outputs[finding.call - 1]
        for step in steps_of(finding.place):
            key = step[1:] if step.startswith(".") else ast.literal_eval(step[1:-1])
            wanted = wanted[str(key) if isinstance(wanted, dict) else key]
    except (LookupError, TypeError):
        raise UserError(f"the header's `expect` no longer has {finding.place}. Run the cell again.") from None
    return wanted


def _is_equal(context: ProbeContext, wanted: object) -> tuple[str, ...]:
    if context.finding.elements or context.finding.aspect == "shape":
        return (
            "found = torch.as_tensor(found).detach().cpu().double().squeeze()",
            f'expected = torch.tensor({literal(wanted)}, dtype=torch.float64, device="cpu").squeeze()',
            f"torch.testing.assert_close(found, expected{closeness(context)})",
        )
    if isinstance(wanted, dict):
        return (f"assert sorted(map(str, found)) == {sorted(wanted)!r}, found",)
    if isinstance(wanted, list):
        return (f"assert hasattr(found, '__len__') and len(found) == {len(wanted)}, found",)
    return (f"assert {'str(found)' if isinstance(wanted, str) else 'found'} == {literal(wanted)}, found",)


CHECKS = (Check("expect", find, _probe, "every mode", position=150),)
