"""Real runs of small cases on which it is easy to be wrongly green, or wrongly red."""

import csv
import os
import runpy
import shutil
from pathlib import Path

import pytest

from case_project import CaseProject
from report_builders import decision
from report_builders import run as as_run
from torchcase.cli import main
from torchcase_reports.formats.junit import parse_junit

REPOSITORY = Path(__file__).parents[2]
TRUST = REPOSITORY / "tests/trust"
ROWS = list(csv.DictReader((TRUST / "expected.tsv").read_text().splitlines(), delimiter="\t"))
WORSE = ("bare_assert", "hidden_gradient", "one_to_all_nan")
VARIANTS = runpy.run_path(REPOSITORY / "benchmarks/planted_faults/grid.py")["variants"](count=24, seed=1)


def copy_into(folder):
    project = CaseProject(folder)
    shutil.copytree(TRUST, folder, dirs_exist_ok=True)
    shutil.copy(folder / "cases/_wrong.py", folder / "worse")
    return project


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    project = copy_into(tmp_path_factory.mktemp("trust"))
    for variant in VARIANTS:
        variant.write(project.root / "cases")
    return project, project.run()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["case"])
def test_each_cell_is_what_it_should_be(trusted, row):
    (cell,) = [
        c for c in trusted[1].results.cells if (c.case, c.mode) == (f"cases/{row['case']}", row["mode"])
    ]
    verdict, _, checks = row["should"].partition(" ")
    assert cell.verdict == verdict.replace("warn", "pass"), cell
    assert bool(cell.warnings) == (verdict == "warn"), cell
    assert not checks or {found.check for found in cell.findings} & set(checks.split("|"))


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant.name)
def test_a_slice_of_the_planted_faults(trusted, variant):
    cell = trusted[1].cell(variant.name, "compile.planted")
    assert variant.is_judged_rightly(cell), cell


def test_an_excuse_says_how_much_it_excused(trusted):
    (note,) = trusted[1].cell("healthy_half_threshold", "compile.inductor").notes
    assert "by rounding only: by up to 1, whose largest value is 1 (" in note and "of 8,192 elements" in note


def test_bless_neither_closes_an_uncompared_bug_nor_records_a_slip(trusted, monkeypatch, capsys):
    monkeypatch.chdir(trusted[0].root)
    assert main(["bless", "--diff"]) == 1
    printed = capsys.readouterr()
    assert "known_but_not_compared" not in printed.out
    assert "do not fit model(x): missing a required argument: 'x'" in printed.err


@pytest.fixture(scope="module")
def worsened(tmp_path_factory):
    """The first run, the worse one, and both again with the first blessed."""
    project, runs = copy_into(tmp_path_factory.mktemp("worse")), []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        runs.append(project.run("worse"))
        shutil.copytree("worse", "blessed")
        assert main(["bless"]) == 0
        Path("worse").rename("swap"), Path("blessed").rename("worse"), Path("swap").rename("blessed")
        runs.append(project.run("blessed"))
        patch.setenv("AFTER", "1")
        runs.append(project.run("worse", "blessed"))
    return runs


@pytest.mark.parametrize("name", WORSE)
def test_an_old_failure_does_not_hide_a_new_one(worsened, name):
    first, blessed = (run.cell(name, "compile.wrong") for run in worsened[:2])
    after, after_blessing = (
        worsened[2].cell(f"{folder}/{name}", "compile.wrong") for folder in ("worse", "blessed")
    )
    assert (first.verdict, blessed.verdict, after_blessing.verdict) == ("fail", "known", "fail")
    assert decision(as_run(first), as_run(first)) == ("broken_trunk", "fails_on_baseline")
    assert decision(as_run(after), as_run(first)) == ("new", "differs_on_baseline")


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_a_test_that_stops_in_another_place_is_a_new_failure(tmp_path, style):
    project = copy_into(tmp_path)

    def run(**variables):
        arguments = ("worse/_junit_pipeline.py", "--junitxml=out.xml", f"--tb={style}")
        project.spawn("pytest", *arguments, env={**os.environ, **variables})
        return as_run(parse_junit((tmp_path / "out.xml").read_bytes(), "out.xml"))

    before = run()
    assert decision(run(AFTER="1"), before) == ("new", "differs_on_baseline")
    file = tmp_path / "worse/_junit_pipeline.py"
    file.write_text(f"\n\n{file.read_text()}")
    assert decision(run(), before) == ("broken_trunk", "fails_on_baseline")


def test_a_rerun_by_a_plugin_keeps_the_wrong_result(tmp_path):
    project = copy_into(tmp_path)
    run = project.spawn("torchcase", "run", "other/racy.py", "--mode", "compile.racy", "--", "--reruns", "1")
    cell = run.cell("racy", "compile.racy")
    assert run.status == 1
    assert (cell.verdict, [attempt.verdict for attempt in cell.attempts]) == ("flaky", ["fail", "pass"])
    assert "flaky: failed on values, then passed" in run.output
    assert "❌" in (tmp_path / "torchcase-results/comment.md").read_text()


def test_reused_outputs_are_a_fault_except_under_cuda_graphs(tmp_path):
    project = copy_into(tmp_path)
    text = (tmp_path / "other/static_outputs.py").read_text()
    project.write(
        "other/graphed.py", text.replace("# ///\n", "# config.inductor.triton.cudagraphs = true\n# ///\n")
    )
    run = project.run("other/static_outputs.py", "other/graphed.py", "--device", "cpu:0")
    plain, graphed = (run.cell(name, "compile.static", "cpu:0") for name in ("static_outputs", "graphed"))
    assert {found.check for found in plain.findings} == {"aliasing"}
    assert graphed.verdict == "pass" and "CUDA graphs reuse" in graphed.not_compared[0].reason
    assert graphed.warnings[0].startswith("no CUDA graph was replayed")
