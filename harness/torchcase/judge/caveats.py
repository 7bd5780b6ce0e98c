"""Lists what a cell did not compare, for its record."""

from collections.abc import Iterable, Iterator

from torchcase.checks.base.difference import Omission
from torchcase_reports.formats.results import NotCompared


def not_compared(omissions: Iterable[Omission]) -> Iterator[NotCompared]:
    """One entry for each check and reason."""
    groups: dict[tuple[str, str], list[Omission]] = {}
    for omission in omissions:
        groups.setdefault((omission.check, omission.text), []).append(omission)
    return (_entry(check, text, group) for (check, text), group in groups.items())


def _entry(check: str, reason: str, omissions: list[Omission]) -> NotCompared:
    places = tuple(dict.fromkeys(place for omission in omissions for place in omission.hides))
    return NotCompared(
        check, reason, places, min((one.from_call for one in omissions if one.from_call), default=0)
    )
