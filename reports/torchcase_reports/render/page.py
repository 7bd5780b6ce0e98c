"""Renders `report.html`: one file that holds its data, style and script, and may load nothing else."""

import base64
import hashlib
import html
import json
from pathlib import Path
from string import Template

import msgspec

from torchcase_reports.render import wording
from torchcase_reports.render.headline import headline
from torchcase_reports.render.page_view import page_view
from torchcase_reports.triage.record import Triage

_TEMPLATES = Path(__file__).with_name("templates")
# Joined into one script. The last starts the page.
_SCRIPTS = (
    "page_dom",
    "page_tests",
    "page_filter",
    "page_lists",
    "page_grid",
    "page_cost",
    "page_detail",
    "page",
)


def render_page(triage: Triage) -> str:
    style = _read("page.css")
    script = '"use strict";\n' + "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
    # With every `<` escaped, no text can end the script element that holds it.
    data = json.dumps(msgspec.to_builtins(page_view(triage)), separators=(",", ":")).replace("<", "\\u003c")
    return Template(_read("page.html")).substitute(
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        status=triage.status,
        headline=html.escape(headline(triage)),
        summary=html.escape(f"{_comparison(triage)} {wording.totals(triage)}"),
        style=style,
        script=script,
        data=data,
    )


def _read(name: str) -> str:
    return (_TEMPLATES / name).read_text("utf-8")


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
