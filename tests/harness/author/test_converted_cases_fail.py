"""Each report in reports/ converts, with no edit, to a case that fails only where its bug is.

In truth.tsv, which is model-labelled from real runs, `shows` is a finding's check or a part of its text.
"""

import csv
import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from case_project import CaseProject
from torchcase.cli import main

REPORTS = Path(__file__).with_name("reports")
ROWS = list(csv.DictReader(REPORTS.with_name("truth.tsv").read_text().splitlines(), delimiter="\t"))
OWN = "2.13.0"
# CI has time only for these, which between them take each path through `new`.
IN_CI = {
    *("break_report_mentions_error", "cumulative_norm", "custom_backward", "eager_only", "filter_breaks"),
    *("handler_skipped", "late_format", "mode_as_patch", "noop_alias", "parameter_printing"),
    *("recompile_without_a_graph", "root_buffer", "size_plus_tuple", "subclass_lost", "talkative_backend"),
    *("tied_names", "decompose_constant_in_branch", "error_is_the_right_answer", "only_a_part_is_compiled"),
    *("in_place_compile_does_nothing", "setup_bound_by_with", "toggle_in_context_manager"),
    "two_compiled_models_one_loop",
}


def claims():
    """By release, so that each starts its servers once. `shows` is empty where the case has to pass."""
    every = [
        (release, row["report"], row["shows"] if column == "fails_on" else "")
        for row in ROWS
        for column in ("fails_on", "passes_on")
        for release in row[column].split()
    ]
    for release, report, shows in sorted(every):
        marks = [] if release == OWN else [pytest.mark.releases]
        if os.environ.get("CI") and Path(report).stem not in IN_CI:
            marks.append(pytest.mark.skip(reason="CI has no time for this report"))
        yield pytest.param(release, report, shows, marks=marks, id=f"{Path(report).stem}-{release}")


def test_every_report_is_listed():
    assert {row["report"] for row in ROWS} == {file.name for file in REPORTS.iterdir()}


@pytest.mark.parametrize(("release", "report", "shows"), list(claims()))
def test_the_case_fails_only_on_an_affected_release(release, report, shows, tmp_path, release_python):
    python = sys.executable if version("torch").startswith(release) else release_python(release)
    project = CaseProject(tmp_path)
    assert main(["new", str(tmp_path / "cases/bug.py"), "--from", str(REPORTS / report)]) == 0
    run = project.run("--device", "cpu", "--python", python)
    verdicts = {cell.mode: cell.verdict for cell in run.results.cells}
    verdict = "fail" if shows else "pass"
    assert verdicts in ({"eager": "pass", "as_written": verdict}, {"eager": verdict}), run.output
    assert run.status == bool(shows)
    findings = [found for cell in run.results.cells for found in cell.findings]
    assert not shows or any(
        word == found.check or word in found.message for word in shows.split("|") for found in findings
    ), run.output
