"""Prints what `run --against` ends with: the comment's sections on what changed, as plain text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from torchcase.checks.base.words import listing, plural
from torchcase.show.cell_text import printable
from torchcase.show.tables import console_on
from torchcase_reports.render import comment_view, wording
from torchcase_reports.render.headline import headline
from torchcase_reports.triage.record import Triage

# The run's own summary has already given these.
_ALREADY_SHOWN = (
    *("release_changes", "deselected", "ran_nowhere", "warnings"),
    *("sampled", "known", "unsupported", "not_run"),
)
_MAX_ENTRIES = 20
_Line = tuple[str, str]


def print_comparison(triage: Triage, baseline: str, added: int) -> None:
    """`added` counts the cells that the baseline lacks."""
    lines = [("", ""), (f"against {baseline}:", "bold"), *_failures(triage), *_notes(triage)]
    if added:
        lines.append((f"{added} new {plural('cell', added)} had nothing to be compared with", "yellow"))
    style = "bold red" if triage.status == "blocked" else "yellow" if triage.changed_results else "green"
    console = console_on()
    for text, colour in (*lines, (headline(triage).partition(" ")[2], style)):
        console.print(Text(printable(text), colour))


def _failures(triage: Triage) -> Iterator[_Line]:
    for section in comment_view.sections(triage):
        yield (
            f"{section.title} ({section.count}): {section.meaning}",
            "bold red" if section.blocks else "yellow",
        )
        for cause in section.causes[:_MAX_ENTRIES]:
            symptoms = [wording.symptom(found) for found in cause[0].findings] or [wording.evidence(cause[0])]
            details = [event.detail for event in cause[0].new_events if event.detail]
            yield from _entry(symptoms[0], [failure.outcome.test for failure in cause], details)
        yield from _rest(len(section.causes))
        if section.blocks and any(cause[0].new_events for cause in section.causes):
            yield "  to accept a new graph break or recompile with a budget: torchcase bless", ""


def _notes(triage: Triage) -> Iterator[_Line]:
    for section in (*comment_view.gaps(triage), *comment_view.notes(triage)):
        if section.kind not in _ALREADY_SHOWN:
            yield (
                f"{section.title} ({section.count}): {section.meaning}",
                "bold red" if section.blocks else "yellow",
            )
            for note in section.notes[:_MAX_ENTRIES]:
                yield from _entry(note.text, note.names)
            yield from _rest(len(section.notes))


def _entry(text: str, names: Sequence[str], details: Sequence[str] = ()) -> Iterator[_Line]:
    if text:
        yield f"  {text}", ""
    for detail in details:
        yield f"      {detail}", ""
    if names:
        yield f"    in {listing(names)}" if text else f"  {listing(names)}", "dim" if text else ""


def _rest(count: int) -> Iterator[_Line]:
    if count > _MAX_ENTRIES:
        yield f"  and {count - _MAX_ENTRIES} more, in report.html", "dim"
