"""Works out on which torch releases each case fails, and where its bug appeared, changed or went."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from packaging.version import InvalidVersion, Version

from torchcase_reports.formats.results import EAGER, Cell, Finding, is_wrong_result
from torchcase_reports.triage.grouping import grouped

# How a program fails in eager on a release that lacks something it uses.
_LACKS_FEATURE = re.compile(
    r"\b(?:AttributeError|ImportError|ModuleNotFoundError|NotImplementedError)\b"
    r"|unexpected keyword argument|invalid combination of arguments|not implemented for"
)


class ReleaseResult(Struct, frozen=True):
    """How a case did on one torch release."""

    release: str
    # `unknown`: this release could not run the case.
    state: Literal["good", "bad", "unknown"]
    findings: tuple[Finding, ...] = ()
    reason: str = ""

    @property
    def checks(self) -> frozenset[str]:
        return frozenset(finding.check for finding in self.findings)


class Transition(Struct, frozen=True):
    """A change between two releases. None of the releases between them could run the case."""

    kind: Literal["appeared", "changed", "gone"]
    after: str
    by: str


class History(Struct, frozen=True):
    """How one case, in one mode and on one device, did across torch releases."""

    # The case's path, with its combination of `params`.
    case: str
    mode: str
    device: str
    # Oldest release first.
    results: tuple[ReleaseResult, ...]
    transitions: tuple[Transition, ...]


def histories(cells: Iterable[Cell]) -> list[History]:
    """Return a history for each case, mode and device, if the cells come from two releases or more."""
    cells = [cell for cell in cells if cell.torch]
    releases = sorted({release_of(cell.torch) for cell in cells}, key=release_order)
    if len(releases) < 2:
        return []
    by_test = grouped(((cell.program, cell.mode, cell.device), _release_result(cell)) for cell in cells)
    found = []
    for (case, mode, device), ran in sorted(by_test.items()):
        by_release = grouped((result.release, result) for result in ran)
        if any(result.state == "bad" for result in ran):
            # Left unsaid, such a release would seem to pass, as the case's other modes do there.
            for release in set(releases) - by_release.keys():
                by_release[release] = [ReleaseResult(release, "unknown", reason="it was not selected there")]
        results = tuple(max(by_release[one], key=_weight) for one in releases if one in by_release)
        found.append(History(case, mode, device, results, tuple(_transitions(results))))
    return found


def release_order(torch: str) -> tuple[Version, str]:
    try:
        return Version(torch), torch
    except InvalidVersion:
        return Version("0"), torch


def release_of(torch: str) -> str:
    """Strip the marks of a build from a version, such as `+cpu` or conda-forge's `.post101`."""
    return re.sub(r"\.post\d+$", "", torch.partition("+")[0])


def _weight(result: ReleaseResult) -> int:
    """Rank the results of one release. If it showed the bug in any environment, it has it."""
    return ("unknown", "good", "bad").index(result.state)


def _release_result(cell: Cell) -> ReleaseResult:
    release = release_of(cell.torch)
    if cell.verdict in ("skipped", "unsupported", "error"):
        return ReleaseResult(release, "unknown", reason=cell.reason or cell.verdict)
    # A wrong result that came and went is the bug showing; a timeout that did is not.
    retried = (finding for attempt in cell.attempts for finding in attempt.findings)
    findings = cell.findings or tuple(filter(is_wrong_result, retried))
    if cell.mode == EAGER and cell.verdict == "fail":
        for finding in findings:
            is_new_exception = finding.check == "raises" and not finding.known
            if is_new_exception and _LACKS_FEATURE.search(finding.message):
                return ReleaseResult(release, "unknown", reason=finding.message)
    return ReleaseResult(
        release, "bad" if findings or cell.verdict in ("fail", "known") else "good", findings
    )


def _transitions(results: tuple[ReleaseResult, ...]) -> Iterator[Transition]:
    for earlier, later in pairwise(result for result in results if result.state != "unknown"):
        if earlier.state != later.state:
            yield Transition("appeared" if later.state == "bad" else "gone", earlier.release, later.release)
        elif earlier.checks != later.checks:
            yield Transition("changed", earlier.release, later.release)
