"""Writes the three files that every run leaves: `results.json`, `comment.md` and `report.html`."""

from pathlib import Path

from torchcase_reports.errors import UserError
from torchcase_reports.files import write_atomically
from torchcase_reports.formats.results import Results
from torchcase_reports.formats.results_file import write_results
from torchcase_reports.render.comment import configured_links, configured_template, render_comment
from torchcase_reports.render.page import render_page
from torchcase_reports.settings.report import ReportSettings, read_settings
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import CiJob, Run


def write_outputs(results: Results, folder: Path, root: Path) -> None:
    """Write the files. A bad setting or template raises UserError, but only after they are written."""
    write_results(results, folder / "results.json")
    mistake = None
    try:
        settings = read_settings(root)
    except UserError as error:
        settings, mistake = ReportSettings(), error
    decided = triage(Run((CiJob(files=(results,)),)), unstable=settings.unstable)
    links = configured_links(settings.report)
    try:
        comment = render_comment(decided, links=links, template=configured_template(settings.report, root))
    except UserError as error:
        comment, mistake = render_comment(decided, links=links), error
    write_atomically(folder / "comment.md", comment.encode())
    write_atomically(folder / "report.html", render_page(decided).encode())
    if mistake:
        raise UserError(f"{mistake} The results in {folder} were written without it.")
