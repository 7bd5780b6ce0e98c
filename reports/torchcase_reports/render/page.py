"""`report.html`: one file that holds its data, style and script, and may load nothing else."""

import base64
import hashlib
import html
import json
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from torchcase_reports.formats.results import Cell
from torchcase_reports.render import comment_view, wording
from torchcase_reports.render.headline import headline
from torchcase_reports.render.history_text import history_rows
from torchcase_reports.triage.history import histories, release_order
from torchcase_reports.triage.record import Failure, Outcome, Triage

_TEMPLATES = Path(__file__).with_name("templates")


def render_page(triage: Triage) -> str:
    page, style, script = ((_TEMPLATES / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    # With every `<` escaped, no text can end the script element that holds it.
    data = json.dumps(msgspec.to_builtins(_data(triage)), separators=(",", ":")).replace("<", "\\u003c")
    return Template(page).substitute(
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        headline=html.escape(headline(triage)),
        summary=html.escape(f"{_comparison(triage)} {wording.totals(triage)}"),
        style=style,
        script=script,
        data=data,
    )


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _comparison(triage: Triage) -> str:
    commit = f"Commit {triage.commit[:7]}. " if triage.commit else ""
    if not triage.compared:
        return f"{commit}There is no baseline, so nothing was compared."
    sentences = [f"{commit}Compared with the baseline {triage.baseline_commit[:7]}".rstrip() + "."]
    sentences += [
        f"torch differs in {change.label}: {change.baseline} on the baseline, {change.head} here."
        for change in triage.torch_changes
    ]
    return " ".join(sentences)


def _data(triage: Triage) -> dict[str, Any]:
    cells = [outcome.cell for outcome in triage.outcomes if outcome.cell]
    columns = sorted(
        {_column(cell) for cell in cells},
        key=lambda column: (release_order(column[1]), column[0], column[2], wording.mode_order(column[3])),
    )
    places = {column: place for place, column in enumerate(columns)}
    # Failures come first, blocking ones at the top.
    failing = {id(failure.outcome) for failure in triage.failures}
    tests = [_test(failure.outcome, places) | _failure(failure) for failure in triage.failures]
    tests += [_test(outcome, places) for outcome in triage.outcomes if id(outcome) not in failing]
    return {
        "columns": [
            {"environment": wording.environment(label, torch), "device": device, "mode": mode}
            for label, torch, device, mode in columns
        ],
        "tests": tests,
        "classes": wording.CLASSES,
        "gaps": [
            {"title": wording.GAPS[gap.kind], "reason": wording.gap_reason(gap)}
            | {"name": gap.name, "url": gap.url, "tests": gap.tests, "blocks": gap.blocks}
            for gap in triage.gaps
        ],
        "notes": comment_view.notes(triage),
        "history": history_rows(histories(cells)),
        "environments": triage.environments,
    }


def _column(cell: Cell) -> tuple[str, str, str, str]:
    return cell.label, cell.torch, cell.device, cell.mode


def _test(outcome: Outcome, places: dict[tuple[str, str, str, str], int]) -> dict[str, Any]:
    test: dict[str, Any] = {
        "id": outcome.test,
        "verdict": outcome.verdict,
        "job": outcome.job,
        "url": outcome.url,
    }
    if cell := outcome.cell:
        test |= {
            "cell": cell,
            "column": places[_column(cell)],
            "rerun": "" if cell.rerun else wording.rerun(outcome),
        }
    else:
        test |= {"findings": outcome.findings, "reason": outcome.reason}
    return {name: value for name, value in test.items() if value not in ("", ())}


def _failure(failure: Failure) -> dict[str, Any]:
    return {
        "class": failure.class_,
        "blocks": failure.blocks,
        "evidence": wording.evidence(failure),
        "evidence_url": failure.url,
        "baseline_findings": failure.baseline_findings,
    }
