"""From findings and `known` entries to a verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from torchcase.case.declaration import Known
from torchcase_reports.formats.results import Finding, KnownEntry, Verdict


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: tuple[Finding, ...]
    unmatched: tuple[KnownEntry, ...]


def judge(findings: Sequence[Finding], known: Sequence[Known], not_run: Collection[str] = ()) -> Judgement:
    """`known` holds the entries that apply. One for a check in `not_run` says nothing about a fix."""
    marked = tuple(replace(found, known=any(_matches(entry, found) for entry in known)) for found in findings)
    unmatched = tuple(
        KnownEntry(entry.check, entry.match)
        for entry in known
        if entry.check not in not_run and not any(_matches(entry, found) for found in findings)
    )
    if not all(found.known for found in marked):
        return Judgement("fail", marked, unmatched)
    return Judgement("fixed" if unmatched else "known" if marked else "pass", marked, unmatched)


def _matches(entry: Known, finding: Finding) -> bool:
    return entry.check == finding.check and entry.match in finding.message
