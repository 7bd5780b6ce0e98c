"""Brings results that earlier releases wrote up to date, as they are parsed.

Their findings lack a fingerprint. Those of the first release hold only a message, whose wording is fixed for
good, so the patterns here read the fields back from it.
"""

import re
from typing import Any, TypeVar

from msgspec.structs import replace

from torchcase_reports.formats.fingerprint import fingerprint_of
from torchcase_reports.formats.results import Attempt, Cell, Elements, Finding, Results

# Anyone can upload results, so no pattern may take long on a message.
_READ_LENGTH = 1000
_PATH = r"""\w+(?:\.[^\s.\[,:]++|\[(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^\]])*+\])*+"""
_DRAWS_AS_EAGER = (("inductor.fallback_random", True), ("inductor.layout_optimization", False))
_CALL = r"call (?P<call>\d+)(?: and (?P<more_calls>\d+) more)?"
_PLACE = rf"(?P<of_gradient>gradient of )?(?P<place>{_PATH}|[\w ]+?)(?: and (?P<more_places>\d+) more)?"
_HEADINGS = (rf"{_CALL}: ", rf"{_PLACE}(?:, {_CALL})?: ", "")
# Their messages name no place, but may hold a colon.
_PLACELESS = ("raises", "names", "ties", "graphs")

_REAL = r"-?(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan)"
_NUMBER = rf"{_REAL}(?:[-+]{_REAL})?j?"
_EXTENT = r"(?: \((?P<differing>[\d,]+) of (?P<total>[\d,]+) elements differ.*)"
_SIDES = rf"(?P<expected>{_NUMBER}), \w+ (?P<actual>{_NUMBER}){_EXTENT}?(?P<numeric>)$"
_NAMES = r"(?P<related>.*?)(?: and \d+ more)?"
_RAISED = r"raised (?P<actual>\w+)(?: in (?P<during>\w+))?"
# For each check: a pattern for the words after the heading, and the aspect that they mean. The first fits.
_VALUE = (
    (r"`calls` gave", "structure"),
    (r"eager can run backward", "freed"),
    (r"eager (?=-?0\.0, \w+ -?0\.0\b)" + _SIDES, "zero sign"),
    (rf"eager {_SIDES}", "values"),
    (rf"eager (?P<expected>True|False), \w+ (?P<actual>True|False){_EXTENT}(?P<numeric>)", "values"),
    (r"eager shape \[", "shape"),
    (r"eager (strides \(|layout )", "strides"),
    (r"eager on \w", "device"),
    (r"eager [a-z ]*requires? grad", "autograd"),
    (r"eager ((u?int|b?float|complex|q)\w*\d\w*|bool), ", "dtype"),
    (r"eager (has|holds) |eager [\w.<>]+, \w+ has none", "structure"),
    (r"eager (?!True|False|torch\.[a-z]\w+, )[\w.<>]+, ", "type"),
    ("", "values"),
)
_WORDS = {
    "aliasing": ((rf"\w+ shares memory with (?P<related>{_PATH}(?: of call \d+)?)", "aliasing"),),
    "raises": (
        (rf"eager returned, \w+ {_RAISED}", "raises"),
        (r"eager raised (?P<expected>\w+), \w+ returned", "raises"),
        (rf"eager raised (?P<expected>\w+)(?: \(.*?\))?, \w+ {_RAISED}", "raises"),
        (rf"eager {_RAISED}", "raises"),
    ),
    "stdout": (("", "values"),),
    "globals": ((r"\w+ leaves it in another state", "generator"), ("", "switch")),
    "frozen": (("", "autograd"),),
    "names": (
        (rf"the state_dict lost {_NAMES}(;|$)", "keys"),
        (rf"dynamo_flat_name_to_original_fqn lacks {_NAMES}$", "map"),
        (rf"the program lost the constant's name {_NAMES}(;|$)", "constants"),
    ),
    "ties": ((rf"{_NAMES} are one tensor", "split"),),
    "source": (("", "changed"),),
    "crash": ((r"the process exited", "exit"), ("", "signal")),
    "timeout": (("", "timeout"),),
    "memory": ((r"the process outgrew its limit of (?P<actual>[\d,]+)", "memory"),),
    "graphs": tuple(
        (rf"{name} is (?P<expected>\d+)", name) for name in ("min_graphs", "max_graphs", "max_graph_breaks")
    ),
    "expect": (
        (r"expected a (call to raise|value, but)", "raises"),
        (r"expected it to contain", "stdout"),
        (r"observe\(\) gave no such key|expect.outputs has (?P<expected>\d+)", "structure"),
        (r"expected shape", "shape"),
        (rf"expected {_SIDES}", "values"),
        ("", "values"),
    ),
}


_Run = TypeVar("_Run", Cell, Attempt)


def migrated(results: Results) -> Results:
    def of_cell(cell: Cell) -> Cell:
        return replace(_with_findings(cell), attempts=tuple(map(_with_findings, cell.attempts)))

    return replace(
        results, cells=tuple(of_cell(one) if one.findings or one.attempts else one for one in results.cells)
    )


def _with_findings(run: _Run) -> _Run:
    return replace(run, findings=tuple(map(_with_fingerprint, run.findings)))


def _with_fingerprint(finding: Finding) -> Finding:
    if finding.fingerprint:
        return finding
    finding = finding if finding.aspect else _with_fields(finding)
    return replace(finding, fingerprint=fingerprint_of(finding))


def _with_fields(finding: Finding) -> Finding:
    """Reads the fields from the message. One that no pattern fits stays as it is, with no `aspect`."""
    message = finding.message[:_READ_LENGTH]
    headings = _HEADINGS[::2] if finding.check in _PLACELESS else _HEADINGS
    heading = next(found for pattern in headings if (found := re.match(pattern, message)))
    for pattern, aspect in _WORDS.get(finding.check, _VALUE):
        if words := re.match(pattern, message[heading.end() :]):
            parts = {**heading.groupdict(), **words.groupdict()}
            return replace(finding, aspect=aspect, **_fields(finding, parts))
    return finding


def _fields(finding: Finding, parts: dict[str, str | None]) -> dict[str, Any]:
    def text(name: str) -> str:
        return parts.get(name) or ""

    def number(name: str) -> int:
        return int(text(name).replace(",", "") or 0)

    elements = Elements(number("differing") or 1, number("total") or 1)
    related = [text("related")] if finding.check == "aliasing" else text("related").split(", ")
    in_backward = "backward" in (text("place"), finding.stage) and not text("of_gradient")
    is_aligned = "a further run with inductor.fallback_random" in finding.detail
    fields = {
        **{name: text(name) for name in ("place", "expected", "actual")},
        **{name: number(name) for name in ("call", "more_calls", "more_places")},
        "of_gradient": bool(text("of_gradient")),
        "during": "backward" if in_backward else text("during"),
        "related": tuple(filter(None, related)),
        "config": _DRAWS_AS_EAGER if is_aligned else (),
        "elements": None if parts.get("numeric") is None else elements,
    }
    return {name: value for name, value in fields.items() if value}
