"""Puts into words on which torch releases a case fails, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from torchcase_reports.render import wording
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.history import History, ReleaseResult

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
        if history.device == "cpu" or any(result.state != "unknown" for result in history.results):
            description = summary(history), tuple(_details(history)), bool(history.transitions)
            modes[history.case, history.device, description].append(history.mode)
    return [
        HistoryRow(case, found, device, text, list(details), changed)
        for (case, device, (text, details, changed)), found in modes.items()
    ]


def summary(history: History) -> str:
    """Sum a history up, as in "appeared after 2.3.1, by 2.4.0; gone by 2.8.0"."""
    judged = [result for result in history.results if result.state != "unknown"]
    if not judged:
        return "no release could run it"
    first, last = judged[0], judged[-1]
    if not history.transitions:
        return f"{'passes' if first.state == 'good' else 'fails'} on {_releases(judged)}"
    parts = [f"already in {first.release}"] if first.state == "bad" else []
    shown = first.state == "bad"
    for transition in history.transitions:
        if transition.kind == "appeared":
            parts.append(f"{'back' if shown else 'appeared'} after {transition.after}, by {transition.by}")
            shown = True
        else:
            parts.append(f"{'gone' if transition.kind == 'gone' else 'fails differently'} by {transition.by}")
    if last.state == "bad" and last.release != history.transitions[-1].by:
        parts.append(f"still in {last.release}")
    return "; ".join(parts)


def _details(history: History) -> Iterator[str]:
    groups = defaultdict(list)
    for result in history.results:
        symptoms = tuple((finding.check, finding.symptom or finding.message) for finding in result.findings)
        groups[result.state, symptoms, result.reason].append(result)
    for (state, _, reason), results in groups.items():
        if state == "unknown":
            yield f"not run on {_releases(results)}: {_short(reason)}"
        elif state == "bad":
            findings = results[-1].findings
            how = f": {_short(wording.symptom(findings[0]))}" if findings else ""
            other_checks = ", ".join(dict.fromkeys(one.check for one in findings[1:]))
            also = f" (also {other_checks})" if other_checks else ""
            yield f"fails on {_releases(results)}{how}{also}"
        elif history.transitions:
            yield f"passes on {_releases(results)}"


def _releases(results: list[ReleaseResult]) -> str:
    return ", ".join(result.release for result in results)


def _short(text: str) -> str:
    # Spaces within a line stay: they may be the very difference that a finding reports.
    line = " ".join(filter(None, map(str.strip, text.splitlines())))
    return line if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..."
