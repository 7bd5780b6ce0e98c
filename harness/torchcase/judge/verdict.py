"""From findings and `known` entries to a verdict."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from torchcase.case.declaration import Known
from torchcase.modes.mode import Mode
from torchcase_reports.formats.results import Finding, KnownEntry, NotCompared, Verdict


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: tuple[Finding, ...]
    unmatched: tuple[KnownEntry, ...]


def judge(findings: Sequence[Finding], known: Sequence[Known], not_run: Collection[str] = ()) -> Judgement:
    """`known` holds the entries that apply. One for a check in `not_run` says nothing about a fix."""
    marked = tuple(replace(found, known=any(entry.matches(found) for entry in known)) for found in findings)
    unmatched = tuple(
        KnownEntry(entry.check, entry.match)
        for entry in known
        if entry.check not in not_run and not any(entry.matches(found) for found in findings)
    )
    if not all(found.known for found in marked):
        return Judgement("fail", marked, unmatched)
    if unmatched:
        return Judgement("fixed", marked, unmatched)
    return Judgement("known" if marked else "pass", marked, unmatched)


def checks_not_run(mode: Mode, ignored: Iterable[str], not_compared: Iterable[NotCompared]) -> frozenset[str]:
    """The checks about which a cell says nothing, so that their `known` entries are not `fixed` there."""
    unchecked_expectations = (entry.check for entry in not_compared if entry.check == "expect")
    return frozenset((*mode.unpromised, *ignored, *unchecked_expectations))
