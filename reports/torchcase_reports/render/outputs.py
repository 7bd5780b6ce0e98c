"""Writes the three files that every run leaves: `results.json`, `comment.md` and `report.html`."""

from pathlib import Path

from torchcase_reports.errors import UserError
from torchcase_reports.files import write_atomically
from torchcase_reports.formats.results import Results
from torchcase_reports.formats.results_file import BASELINE_FILE, write_results
from torchcase_reports.render.comment import configured_links, configured_template, render_comment
from torchcase_reports.render.page import render_page
from torchcase_reports.settings.report import ReportSettings, read_settings
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import CiJob, Run
from torchcase_reports.triage.record import Triage


def write_outputs(results: Results, folder: Path, root: Path, baseline: Results | None = None) -> Triage:
    """Write the files. A bad setting or template raises UserError, but only after they are written."""
    write_results(results, folder / "results.json")
    if baseline:
        write_results(baseline, folder / BASELINE_FILE)
    mistake = None
    try:
        settings = read_settings(root)
    except UserError as error:
        settings, mistake = ReportSettings(), error
    decided = triage(
        Run((CiJob(files=(results,)),)),
        Run((CiJob(files=(baseline,)),)) if baseline else None,
        unstable=settings.unstable,
        changed_results=settings.report.changed_results,
    )
    links = configured_links(settings.report)
    try:
        comment = render_comment(decided, links=links, template=configured_template(settings.report, root))
    except UserError as error:
        comment, mistake = render_comment(decided, links=links), error
    write_atomically(folder / "comment.md", comment.encode())
    write_atomically(folder / "report.html", render_page(decided).encode())
    if mistake:
        raise UserError(f"{mistake} The results in {folder} were written without it.")
    return decided
