"""Lists what a cell did not compare, for its record."""

from collections.abc import Iterable, Iterator

from torchcase.checks.base.difference import Omission
from torchcase_reports.formats.results import NotCompared

_MAX_REASONS = 3


def not_compared(omissions: Iterable[Omission]) -> Iterator[NotCompared]:
    """A few reasons for each check, and a count of the rest."""
    by_check: dict[str, dict[str, list[Omission]]] = {}
    for omission in omissions:
        by_check.setdefault(omission.check, {}).setdefault(omission.text, []).append(omission)
    for check, by_text in by_check.items():
        groups = list(by_text.items())
        yield from (_entry(check, text, group) for text, group in groups[:_MAX_REASONS])
        if rest := groups[_MAX_REASONS:]:
            yield _entry(check, f"{len(rest)} more places", [one for _, group in rest for one in group])


def _entry(check: str, reason: str, omissions: list[Omission]) -> NotCompared:
    places = tuple(dict.fromkeys(place for omission in omissions for place in omission.hides))
    return NotCompared(
        check, reason, places, min((one.from_call for one in omissions if one.from_call), default=0)
    )
