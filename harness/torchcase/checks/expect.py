"""The `expect` check: the header's own values, which hold eager to account too."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from torchcase.checks.comparison import Comparison, Difference, Outcome, listing, shorten
from torchcase.checks.tree import describe
from torchcase.execute.observation import Node
from torchcase.modes.names import is_export
from torchcase_reports.errors import nearest
from torchcase_reports.formats.results import NotCompared

_Mismatch = tuple[str, str]


def expect(comparison: Comparison) -> Iterator[Outcome]:
    expected, answer = comparison.header.expect, comparison.other.answer
    raised = [error for error in (answer.raised, *(call.raised for call in answer.calls)) if error]
    if answer.source_changed and expected != type(expected)():
        yield NotCompared("expect", "the calls after the generator changed the source were not made")
        return
    if expected.raises and not any(expected.raises in error.bases for error in raised):
        what = f"expected a call to raise {expected.raises}, but none did"
        yield Difference("expect", "", 0, what, "raises", stable=len(what))
    yield from _outputs(comparison)
    if is_export(comparison.mode):
        for name in ("stdout", "observe"):
            if getattr(expected, name):
                yield NotCompared("expect", f"expect.{name}: export does not replay Python side effects")
        return
    printed = comparison.other.printed
    if expected.stdout and printed is not None and not comparison.other.printed_expected_text:
        text = b"".join(call.text[:200] for call in printed[:20]).decode(errors="backslashreplace")
        head = f"expected it to contain {shorten(expected.stdout)!r}"
        yield Difference("expect", "stdout", 0, f"{head}, got {shorten(text)!r}", "stdout", stable=len(head))
    for key, value in expected.observe.items():
        place, observed = f"observe.{key}", answer.observed or {}
        if place in observed:
            yield from _differences(comparison, value, observed[place], place, 0)
        elif not answer.raised:
            hint = nearest(place, observed) if observed else "Define observe() to return it."
            yield Difference("expect", place, 0, f"observe() gave no such key. {hint}", "structure")


def _outputs(comparison: Comparison) -> Iterator[Difference]:
    expected, calls = comparison.header.expect, comparison.other.answer.calls
    wanted = {len(calls): expected.output} if expected.output is not UNSET and calls else {}
    if expected.outputs is not UNSET and calls:
        wanted = dict(enumerate(expected.outputs, 1))
        if len(wanted) != len(calls):
            what = f"expect.outputs has {len(wanted)} values, but there were {len(calls)} calls"
            yield Difference("expect", "", 0, what, "structure")
            return
    for number, value in wanted.items():
        call = calls[number - 1]
        if call.output:
            yield from _differences(comparison, value, call.output["output"], "output", number)
        # Among several outputs, TOML cannot leave out the one of a call that is declared to raise.
        elif call.raised and not (expected.outputs is not UNSET and expected.raises in call.raised.bases):
            yield Difference("expect", "output", number, "expected a value, but the call raised", "raises")


def _differences(
    comparison: Comparison, value: Any, node: Node, place: str, call: int
) -> Iterator[Difference]:
    for path, what in _match(comparison, value, node, place):
        # The header's side never varies. The other side does only where it has a fraction.
        head, got, actual = what.partition(", got ")
        stable = len(head + got) if re.search(r"\d\.\d|\de[-+]", actual) else len(what)
        yield Difference("expect", path, call, what, "values", stable=stable)


def _match(comparison: Comparison, value: Any, node: Node, place: str) -> Iterator[_Mismatch]:
    mismatch = place, f"expected {shorten(repr(value), 80)}, got {shorten(_show(node), 80)}"
    if (node.tensor and node.tensor.elements) or node.kind == "number":
        yield from _match_numbers(comparison, value, node, mismatch)
    elif isinstance(value, list) and (node.kind == "sequence" or node.tensor):
        if len(value) != len(node.children):
            yield mismatch
            return
        for item, (step, child) in zip(value, node.children.items(), strict=True):
            yield from _match(comparison, item, child, place + step)
    elif isinstance(value, dict) and node.kind in ("mapping", "object", "sequence"):
        steps = {
            key: next((s for s in (f"[{key!r}]", f".{key}", f"[{key}]") if s in node.children), "")
            for key in value
        }
        if not all(steps.values()) or (node.kind == "mapping" and len(value) != len(node.children)):
            yield place, f"expected the keys {listing(value, 8)}, got {listing(node.children, 8) or 'none'}"
            return
        for key, step in steps.items():
            yield from _match(comparison, value[key], node.children[step], place + step)
    elif not _same_scalar(value, node):
        yield mismatch


def _same_scalar(value: Any, node: Node) -> bool:
    if isinstance(value, str):
        # TOML has no None, dtype or device, so those are written as they print.
        return node.kind in ("string", "scalar") and node.type not in ("int", "bool") and value == node.text
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return isinstance(value, int) and node.kind == "scalar" and repr(value) == node.text


def _match_numbers(
    comparison: Comparison, value: Any, node: Node, mismatch: _Mismatch
) -> Iterator[_Mismatch]:
    import numpy

    from torchcase.checks import numerics, values

    place, actual = mismatch[0], values.numbers_of(node, comparison.other)
    assert actual is not None
    try:
        wanted = numpy.array(value)
        wanted = wanted.astype(complex) if wanted.dtype.kind == "U" and actual.dtype.kind == "c" else wanted
    except ValueError:
        wanted = numpy.array(None)
    if wanted.dtype.kind not in "biufc":
        yield mismatch
    elif wanted.size == 0 and wanted.shape == actual.shape[: wanted.ndim]:
        return
    elif wanted.shape != actual.shape and not (wanted.ndim == 0 and actual.size == 1):
        yield place, f"expected shape {list(wanted.shape)}, got shape {list(actual.shape)}"
    else:
        wanted, dtype = wanted.reshape(actual.shape), values.dtype_of(node, actual)
        wrong = numerics.outside_tolerance(wanted, actual, dtype, comparison.header.tolerance)
        if wrong.any():
            index = numerics.worst_element(wanted, actual, wrong)
            first, second = numerics.show_pair(wanted[index], actual[index])
            extent = f" ({wrong.sum():,} of {wrong.size:,} elements differ; worst at {list(index)})"
            yield place, f"expected {first}, got {second}{extent if wrong.size > 1 else ''}"


def _show(node: Node) -> str:
    if node.kind == "sequence":
        return f"[{', '.join(map(_show, list(node.children.values())[:20]))}]"
    if node.kind in ("number", "scalar", "string"):
        return repr(node.text) if node.kind == "string" else node.text
    return describe(node)
