"""Handles ranges of torch releases, as in a `known` entry's `torch = ">=2.4,<2.8"`.

`revise` moves their ends to agree with the releases on which a bug was seen, or seen to be gone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

Release = tuple[int, int, int]
FIRST: Release = (0, 0, 0)
NEVER: Release = (10**6, 0, 0)


@dataclass(frozen=True, order=True)
class ReleaseRange:
    """An unbroken run of releases."""

    start: Release = FIRST
    # The first release outside the span.
    end: Release = NEVER

    def __contains__(self, release: Release) -> bool:
        return self.start <= release < self.end

    def holds(self, other: "ReleaseRange") -> bool:
        return self.start <= other.start and other.end <= self.end

    @property
    def specifier(self) -> str | None:
        bounds = ((">=", self.start, FIRST), ("<", self.end, NEVER))
        return ",".join(sign + spelled(bound) for sign, bound, limit in bounds if bound != limit) or None


def as_release(version: Version) -> Release:
    return version.major, version.minor, version.micro


def spelled(release: Release) -> str:
    return ".".join(map(str, release if release[2] else release[:2]))


def ranges_of(specifier: str | None) -> list[ReleaseRange]:
    """Returns the ranges that a version specifier accepts.

    Any specifier is constant between the releases that it names and their successors, so only those are
    tried.
    """
    wanted = SpecifierSet(specifier or "")
    edges = {FIRST}
    for clause in wanted:
        try:
            named = as_release(Version(clause.version.removesuffix(".*")))
        except InvalidVersion:
            continue
        edges |= {named, (*named[:2], named[2] + 1), _next_minor(named), (named[0] + 1, 0, 0)}
    return _join({edge: Version(".".join(map(str, edge))) in wanted for edge in edges})


def union(spans: Iterable[ReleaseRange]) -> list[ReleaseRange]:
    listed = list(spans)
    edges = {edge for span in listed for edge in (span.start, span.end)}
    return _join({edge: any(edge in span for span in listed) for edge in edges})


def revise(recorded: list[ReleaseRange], seen: Mapping[Release, bool]) -> list[ReleaseRange]:
    """Returns the ranges that agree with `seen`, which says whether the bug showed on each release.

    A release speaks for its whole minor release and for those after it, up to the next one about which
    something is known. So a range starts where the bug was first seen and ends where it was first seen gone.
    """
    marks = {edge: edge == span.start for span in recorded for edge in (span.start, span.end)}
    for span in recorded:
        marks |= _unseen_remainder(span, {release: seen[release] for release in seen if release in span})
    settled = {release for release in marks if release[2]}
    for release, failed in sorted(seen.items()):
        follows_earlier_patch = any(_minor(release) <= other <= release for other in settled)
        marks[release if follows_earlier_patch else _minor(release)] = failed
        settled.add(release)
    return _join(marks)


def _unseen_remainder(span: ReleaseRange, inside: Mapping[Release, bool]) -> dict[Release, bool]:
    """Returns further marks for a range in which a pass need not mean "fixed from here on"."""
    if not inside or inside[min(inside)]:
        return {}
    if any(inside.values()):
        # The pass came before the bug appeared.
        return {FIRST: False} if span.start == FIRST else {}
    last = max(inside)
    at_start = len(inside) == 1 and _minor(last) == _minor(span.start)
    has_later_releases = span.end != NEVER and _next_minor(last) < span.end
    if has_later_releases and (at_start or span.start == FIRST):
        return {_next_minor(last): True}
    # A patch release may have fixed what an earlier patch brought.
    return {last: False} if at_start and last > span.start else {}


def _join(marks: Mapping[Release, bool]) -> list[ReleaseRange]:
    """Builds ranges from marks, each of which says whether the bug is there from that release on."""
    spans = []
    start = None
    for release, inside in sorted({**marks, NEVER: False}.items()):
        if inside and start is None:
            start = release
        elif not inside and start is not None:
            spans.append(ReleaseRange(start, release))
            start = None
    return spans


def _minor(release: Release) -> Release:
    return release[0], release[1], 0


def _next_minor(release: Release) -> Release:
    return release[0], release[1] + 1, 0
