"""Histories in words, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from torchcase_reports.render import wording
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.history import History, Point

_WIDTH = 160


class HistoryRow(Struct, frozen=True):
    """The modes of one case that share a history."""

    case: str
    modes: list[str]
    device: str
    summary: str
    # Where it passes, where it fails and how, and where it could not run. Empty if the summary says it all.
    details: list[str]
    # The bug appeared, changed or went between two releases.
    changed: bool = False


def history_lines(histories: Iterable[History]) -> list[str]:
    lines = []
    for case, rows in grouped((row.case, row) for row in history_rows(histories)).items():
        lines.append(case)
        for row in rows:
            lines.append(f"  {', '.join(row.modes)} ({row.device}): {row.summary}")
            lines += [f"    {detail}" for detail in row.details]
    return lines


def history_rows(histories: Iterable[History]) -> list[HistoryRow]:
    modes = defaultdict(list)
    for history in sorted(histories, key=lambda one: (one.case, one.device, wording.mode_order(one.mode))):
        # A device that this machine lacks has no history, and every report already counts it.
        if history.device == "cpu" or any(point.state != "unknown" for point in history.points):
            story = summary(history), tuple(_details(history)), bool(history.boundaries)
            modes[history.case, history.device, story].append(history.mode)
    return [
        HistoryRow(case, found, device, text, list(details), changed)
        for (case, device, (text, details, changed)), found in modes.items()
    ]


def summary(history: History) -> str:
    """As in "appeared after 2.3.1, by 2.4.0; gone by 2.8.0"."""
    judged = [point for point in history.points if point.state != "unknown"]
    if not judged:
        return "no release could run it"
    first, last = judged[0], judged[-1]
    if not history.boundaries:
        return f"{'passes' if first.state == 'good' else 'fails'} on {_releases(judged)}"
    parts = [f"already in {first.release}"] if first.state == "bad" else []
    shown = first.state == "bad"
    for boundary in history.boundaries:
        if boundary.kind == "appeared":
            parts.append(f"{'back' if shown else 'appeared'} after {boundary.after}, by {boundary.by}")
            shown = True
        else:
            parts.append(f"{'gone' if boundary.kind == 'gone' else 'fails differently'} by {boundary.by}")
    if last.state == "bad" and last.release != history.boundaries[-1].by:
        parts.append(f"still in {last.release}")
    return "; ".join(parts)


def _details(history: History) -> Iterator[str]:
    groups = defaultdict(list)
    for point in history.points:
        symptoms = tuple((finding.check, finding.symptom or finding.message) for finding in point.findings)
        groups[point.state, symptoms, point.reason].append(point)
    for (state, _, reason), points in groups.items():
        if state == "unknown":
            yield f"not run on {_releases(points)}: {_short(reason)}"
        elif state == "bad":
            findings = points[-1].findings
            how = f": {_short(wording.symptom(findings[0]))}" if findings else ""
            other_checks = ", ".join(dict.fromkeys(one.check for one in findings[1:]))
            also = f" (also {other_checks})" if other_checks else ""
            yield f"fails on {_releases(points)}{how}{also}"
        elif history.boundaries:
            yield f"passes on {_releases(points)}"


def _releases(points: list[Point]) -> str:
    return ", ".join(point.release for point in points)


def _short(text: str) -> str:
    # Spaces within a line stay: they may be the very difference that a finding reports.
    line = " ".join(filter(None, map(str.strip, text.splitlines())))
    return line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..."
