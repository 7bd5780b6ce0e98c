"""From findings and `known` entries to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from torchcase.case.declaration import Known
from torchcase.judge.blind_spots import BlindSpots
from torchcase_reports.formats.results import Finding, KnownEntry, Verdict


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: tuple[Finding, ...]
    unmatched: tuple[KnownEntry, ...]
    warnings: tuple[str, ...] = ()


def judge(findings: Sequence[Finding], known: Sequence[Known], blind: BlindSpots) -> Judgement:
    """`known` holds the entries that apply. One whose value was not compared says nothing about a fix."""
    marked = tuple(_marked(found, known) for found in findings)
    absent = [entry for entry in known if not any(map(entry.describes, findings))]
    unmatched = tuple(KnownEntry(entry.check, entry.match) for entry in absent if not blind.hide(entry))
    warnings = tuple(
        f"the known {entry.check} bug ({entry.match}) may still be there: its value was not compared"
        for entry in absent
        if blind.hide_value(entry)
    )
    if not all(found.known for found in marked):
        return Judgement("fail", marked, unmatched, warnings)
    if unmatched:
        return Judgement("fixed", marked, unmatched, warnings)
    return Judgement("known" if marked else "pass", marked, unmatched, warnings)


def _marked(finding: Finding, known: Sequence[Known]) -> Finding:
    if any(entry.matches(finding) for entry in known):
        return replace(finding, known=True)
    hints = [
        f"worse than its known entry, which allows {one.bounds}" for one in known if one.describes(finding)
    ]
    hints += [
        f"its known entry is for one raised in {one.raised_in}" for one in known if _moved(one, finding)
    ]
    return replace(finding, detail="\n".join(filter(None, (finding.detail, *hints[:1]))))


def _moved(entry: Known, finding: Finding) -> bool:
    return replace(entry, raised_in=None).describes(finding) and not entry.describes(finding)
