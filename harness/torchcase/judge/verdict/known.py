"""Holds a cell's findings against its case's `known` entries, and gives the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from torchcase.case.declaration import Known
from torchcase.checks.base.words import as_finding
from torchcase.checks.unchecked import unchecked
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase_reports.formats.results import UNCHECKED, Finding, KnownEntry, Verdict


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    findings: tuple[Finding, ...]
    unmatched: tuple[KnownEntry, ...]


def judge(findings: Sequence[Finding], known: Sequence[Known], blind: BlindSpots) -> Judgement:
    """Gives the verdict under the entries that apply. One whose value was not compared shows no fix."""
    findings = [*findings, *_unconfirmed(findings, known, blind)]
    marked = tuple(_marked(found, known) for found in findings)
    absent = [entry for entry in known if not any(map(entry.describes, findings))]
    unmatched = tuple(KnownEntry(entry.check, entry.match) for entry in absent if not blind.hide(entry))
    if not all(found.known for found in marked):
        return Judgement("fail", marked, unmatched)
    if unmatched:
        return Judgement("fixed", marked, unmatched)
    return Judgement("known" if marked else "pass", marked, unmatched)


def _unconfirmed(findings: Sequence[Finding], known: Sequence[Known], blind: BlindSpots) -> Iterator[Finding]:
    """Yields a finding for each known bug that could not be looked for, unless another says why."""
    if UNCHECKED in blind.checks or any(found.check in (UNCHECKED, "raises") for found in findings):
        return
    for entry in known:
        if not any(map(entry.describes, findings)) and blind.hide_value(entry):
            what = f"the known {entry.check} bug may still be there, since its value was not compared"
            found = unchecked("known", what, "Remove its entry").with_detail(
                f"its entry matches {entry.match!r}"
            )
            yield as_finding(found, "")


def _marked(finding: Finding, known: Sequence[Known]) -> Finding:
    if any(entry.matches(finding) for entry in known):
        return replace(finding, known=True)
    hints = [
        f"worse than its known entry, which allows {_limits(one)}{_size(finding)}"
        for one in known
        if one.describes(finding)
    ]
    hints += [
        f"its known entry is for one raised in {one.raised_in}" for one in known if _moved(one, finding)
    ]
    return replace(finding, detail="\n".join(filter(None, (finding.detail, *hints[:1]))))


def _limits(entry: Known) -> str:
    limits = {
        name: list(value) if name == "also_in" else value
        for name, value in vars(entry.limits).items()
        if value is not None
    }
    return " and ".join(f"{name} = {limit}" for name, limit in limits.items())


def _size(finding: Finding) -> str:
    if (size := finding.magnitude) is None:
        return ""
    measures = {
        "elements": size.elements,
        "nonfinite": size.nonfinite,
        "error": size.error,
        "gradient_error": size.gradient_error,
    }
    return "; found " + ", ".join(f"{name} = {value:.3g}" for name, value in measures.items() if value)


def _moved(entry: Known, finding: Finding) -> bool:
    return replace(entry, raised_in=None).describes(finding) and not entry.describes(finding)
