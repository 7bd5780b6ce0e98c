"""Turns a difference into a finding, with its message and its fingerprint."""

from collections.abc import Iterable

from msgspec import structs

from torchcase.checks.base.difference import Difference
from torchcase_reports.formats.fingerprint import fingerprint_of
from torchcase_reports.formats.results import UNCHECKED, Finding, Fingerprint
from torchcase_reports.formats.volatile import steady_start, telling_phrases

_MAX_SYMPTOM = 120
_MAX_PHRASES = 4


def as_finding(found: Difference, side: str) -> Finding:
    """Words the difference. `side` is what the mode calls itself, such as `compiled`."""
    blanks = {
        "expected": found.expected,
        "actual": found.actual,
        "side": side,
        "related": listing(found.related),
        "extent": _extent(found),
        **found.particulars,
    }
    heading, wording = _heading(found), found.wording
    heading = f"on {ranks_of(found.ranks)}: {heading}" if found.ranks else heading
    steady, varying = wording.steady.format_map(blanks), wording.varying.format_map(blanks)
    site = found.site.where if found.site else ""
    # Last, and no part of the symptom: any edit further up the file moves a line.
    where = f", at {found.raised_at or found.line or site}" if found.line or site else ""
    quotes_an_error = wording.quotes and found.check in ("raises", UNCHECKED)
    finding = Finding(
        check=found.check,
        message=heading + steady + varying + where,
        ranks=found.ranks,
        site=site,
        line=found.line,
        detail=found.detail,
        symptom=(heading + (steady_quote(steady) if wording.quotes else steady)).rstrip(),
        stage=found.stage,
        ruled_out=found.ruled_out,
        aspect=found.aspect,
        place=found.place,
        of_gradient=found.of_gradient,
        call=found.call,
        during=found.during,
        expected=found.expected,
        actual=found.actual,
        related=found.related,
        elements=found.elements,
        magnitude=found.magnitude,
        origin=found.origin,
        users_origin=found.users_origin,
        says=_further_phrases(steady) if quotes_an_error else (),
        more_calls=found.more_calls,
        more_places=found.more_places,
        also_in=found.also_in,
        config=found.config,
    )
    # As in " in export: no such operator".
    step, _, error = found.particulars.get("account", "").partition(": ")
    stored = structs.replace(
        fingerprint_of(finding),
        form=(found.form or wording.steady) + step,
        error=steady_quote(error),
        source=found.source,
    )
    return structs.replace(finding, fingerprint=stored)


def fingerprint(found: Difference) -> Fingerprint:
    """Returns the fingerprint that the difference has as a finding."""
    return fingerprint_of(as_finding(found, ""))


def steady_quote(text: str) -> str:
    """Returns as much of someone else's text as is likely to stay the same."""
    start = steady_start(text)
    return start[:_MAX_SYMPTOM].rpartition(" ")[0] if len(start) > _MAX_SYMPTOM else start


def _further_phrases(text: str) -> tuple[str, ...]:
    """Returns what else is likely to stay the same, past its `steady_quote`."""
    phrases = telling_phrases(text.removeprefix(steady_quote(text)))
    return tuple(steady_quote(phrase) or phrase[:_MAX_SYMPTOM] for phrase in phrases[:_MAX_PHRASES])


def place_of(found: Difference) -> str:
    return f"gradient of {found.place}" if found.of_gradient else found.place


def ranks_of(ranks: Iterable[int]) -> str:
    return listing(f"rank {rank}" for rank in ranks)


def listing(names: Iterable[str], limit: int = 4) -> str:
    items = list(names)
    return _and_more(", ".join(items[:limit]), len(items) - limit)


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def first_lines(lines: list[str], limit: int) -> str:
    return "\n".join([*lines[:limit], "..."] if len(lines) > limit else lines)


def shorten(text: str, limit: int = 120) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def _heading(found: Difference) -> str:
    """Names the place and the call. It counts further ones, so a `match` fails when the fault spreads."""
    place = _and_more(place_of(found), found.more_places)
    call = _and_more(f"call {found.call}" if found.call else "", found.more_calls)
    where = ", ".join(filter(None, (place, call)))
    return f"{where}: " if where else ""


def _and_more(text: str, count: int) -> str:
    return f"{text} and {count} more" if count > 0 else text


def _extent(found: Difference) -> str:
    elements = found.elements
    if elements is None or elements.total <= 1:
        return ""
    return f" ({elements.differing:,} of {elements.total:,} elements differ; worst at {list(elements.worst)})"
