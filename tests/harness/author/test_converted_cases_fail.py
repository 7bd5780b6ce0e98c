"""Each report in reports/ converts, with no edit, to a case that fails only where its bug is.

In truth.tsv, which is model-labelled from real runs, `shows` is a finding's check or a part of its text.
"""

import csv
import functools
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from case_project import CaseProject
from checkout import RELEASES_IN_CI

REPORTS = Path(__file__).with_name("reports")
ROWS = list(csv.DictReader(REPORTS.with_name("truth.tsv").read_text().splitlines(), delimiter="\t"))
OWN = "2.13.0"
# `shows` is empty where the case has to pass.
CLAIMS = sorted(
    (release, row["report"], row["shows"] if column == "fails_on" else "")
    for row in ROWS
    for column in ("fails_on", "passes_on")
    for release in row[column].split()
)


def as_parameter(release, report, shows):
    marks = [] if release == OWN else [pytest.mark.releases]
    return pytest.param(release, report, shows, marks=marks, id=f"{Path(report).stem}-{release}")


@pytest.fixture(scope="module")
def run_on(request, tmp_path_factory, release_python):
    """One run for each release, of all the reports whose tests are selected."""
    items = (item for item in request.session.items if item.path == request.path)
    selected = [item.callspec.params for item in items if hasattr(item, "callspec")]

    @functools.cache
    def run(release):
        python = sys.executable if version("torch").startswith(release) else release_python(release)
        project = CaseProject(tmp_path_factory.mktemp(release))
        for report in (claim["report"] for claim in selected if claim["release"] == release):
            project.torchcase("new", f"cases/{Path(report).stem}.py", "--from", REPORTS / report)
        return project.run("--device", "cpu", "--python", python)

    return run


def test_every_report_is_listed():
    assert {row["report"] for row in ROWS} == {file.name for file in REPORTS.iterdir()}


def test_ci_tries_every_report():
    tried = {report for release, report, _ in CLAIMS if release in (OWN, *RELEASES_IN_CI)}
    assert tried == {row["report"] for row in ROWS}


@pytest.mark.parametrize(("release", "report", "shows"), [as_parameter(*claim) for claim in CLAIMS])
def test_the_case_fails_only_on_an_affected_release(run_on, release, report, shows):
    cells = [cell for cell in run_on(release).results.cells if Path(cell.case).stem == Path(report).stem]
    # A report that names CUDA also gets the emulated GPU, which need not share its bug.
    cells = [cell for cell in cells if cell.mode != "compile.inductor.triton"]
    verdict = "fail" if shows else "pass"
    verdicts = {cell.mode: cell.verdict for cell in cells}
    assert verdicts in ({"eager": "pass", "as_written": verdict}, {"eager": verdict}), cells
    findings = [found for cell in cells for found in cell.findings]
    assert not shows or any(
        word == found.check or word in found.message for word in shows.split("|") for found in findings
    ), findings
