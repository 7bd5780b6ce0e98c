"""Real runs of small cases on which it is easy to be wrongly green, or wrongly red."""

import csv
import os
import runpy
import shutil
from pathlib import Path

import pytest

from case_project import CaseProject, case_text
from checkout import REPOSITORY
from report_builders import decision
from report_builders import run as as_run
from torchcase.cli import main
from torchcase_reports.formats.junit import parse_junit
from torchcase_reports.formats.results import Results
from torchcase_reports.formats.results_file import write_results

TRUST = REPOSITORY / "tests/trust"
ROWS = list(csv.DictReader((TRUST / "expected.tsv").read_text().splitlines(), delimiter="\t"))
WORSE = [file.stem for folder in ("worse", "hidden") for file in sorted(TRUST.glob(f"{folder}/[a-z]*.py"))]
VARIANTS = runpy.run_path(REPOSITORY / "benchmarks/planted_faults/grid.py")["variants"](count=24, seed=1)


def copy_into(folder):
    project = CaseProject(folder)
    shutil.copytree(TRUST, folder, dirs_exist_ok=True)
    shutil.copy(folder / "cases/_wrong.py", folder / "worse")
    shutil.copytree(folder / "hidden", folder / "worse", dirs_exist_ok=True)
    # Otherwise each eager cell of a planted fault would import the compiler.
    settings = folder / "pyproject.toml"
    settings.write_text(f'{settings.read_text()}preload = ["torch._dynamo"]\n')
    return project


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    project = copy_into(tmp_path_factory.mktemp("trust"))
    for variant in VARIANTS:
        variant.write(project.root / "cases")
    onnx = project.root / "cases/onnx_in_a_script.py"
    # Each further run that looks for rounding would export it again.
    onnx.write_text(
        onnx.read_text().replace("# script = true\n", "# script = true\n# tolerance = { atol = 1e-3 }\n")
    )
    return project, project.run()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["case"])
def test_each_cell_is_what_it_should_be(trusted, row):
    (cell,) = [
        c for c in trusted[1].results.cells if (c.case, c.mode) == (f"cases/{row['case']}", row["mode"])
    ]
    verdict, _, checks = row["should"].partition(" ")
    assert (cell.verdict, cell.warnings) == (verdict, ()), cell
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
    patch = printed.out.partition("b/cases/known_but_not_compared.py")[2].partition("--- a/")[0]
    added = "".join(line for line in patch.splitlines() if line.startswith("+"))
    assert 'check = "values", match = "output"' in added and 'check = "unchecked"' in added
    assert "misspelt_args.py:" in printed.err and "nothing uses `inputs`" in printed.err


@pytest.fixture(scope="module")
def worsened(tmp_path_factory):
    """The first run, the worse one, and both again with the first blessed. A file makes the cases worse."""
    project, runs = copy_into(tmp_path_factory.mktemp("worse")), []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        runs.append(project.run("worse"))
        shutil.copytree("worse", "blessed")
        assert main(["bless"]) == 0
        Path("worse").rename("swap"), Path("blessed").rename("worse"), Path("swap").rename("blessed")
        runs.append(project.run("blessed"))
        project.write("after", "")
        runs.append(project.run("worse", "blessed"))
    return runs


@pytest.mark.parametrize("name", WORSE)
def test_an_old_failure_does_not_hide_a_new_one(worsened, name):
    mode = "as_written" if name == "call_after_other_strides" else "compile.wrong"
    first, blessed = (run.cell(name, mode) for run in worsened[:2])
    after, after_blessing = (worsened[2].cell(f"{folder}/{name}", mode) for folder in ("worse", "blessed"))
    assert (first.verdict, blessed.verdict, after_blessing.verdict) == ("fail", "known", "fail")
    assert decision(as_run(first), as_run(first)) == ("broken_trunk", "fails_on_baseline")
    assert decision(as_run(after), as_run(first)) == ("new", "differs_on_baseline")


def test_bless_closes_no_bug_on_a_cell_that_compiled_nothing(worsened, project, monkeypatch):
    cell = worsened[2].cell("blessed/known_bug_not_compiled", "compile.wrong")
    assert ([found.check for found in cell.findings], cell.unmatched_known) == (["unchecked"], ())
    known = 'known = [{ mode = "compile.wrong", check = "values", match = "output, call 1:" }]'
    file = project.write(cell.case, case_text(header=known, modes=["compile.wrong"]))
    write_results(Results(1, (cell,)), project.root / "results.json")
    monkeypatch.chdir(project.root)
    assert main(["bless", "results.json"]) == 0
    assert known.partition("[")[2][:-1] in file.read_text() and 'check = "unchecked"' in file.read_text()


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_a_test_that_stops_in_another_place_is_a_new_failure(tmp_path, style):
    project = copy_into(tmp_path)

    def run(**variables):
        arguments = ("worse/_junit_pipeline.py", "--junitxml=out.xml", f"--tb={style}")
        project.spawn(
            "pytest", *arguments, env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        )
        return as_run(parse_junit((tmp_path / "out.xml").read_bytes(), "out.xml"))

    before = run()
    assert decision(run(AFTER="1"), before) == ("new", "differs_on_baseline")
    file = tmp_path / "worse/_junit_pipeline.py"
    file.write_text(f"\n\n{file.read_text()}")
    assert decision(run(), before) == ("broken_trunk", "fails_on_baseline")


def test_a_rerun_by_a_plugin_keeps_the_wrong_result(tmp_path):
    project = copy_into(tmp_path)
    run = project.run("other/racy.py", "--mode", "compile.racy", "--", "--reruns", "1")
    cell = run.cell("racy", "compile.racy")
    assert run.status == 1
    assert (cell.verdict, [attempt.verdict for attempt in cell.attempts]) == ("flaky", ["fail", "pass"])
    assert "flaky: failed on values, then passed" in run.output
    assert project.comment_colour() == "red"


def test_reused_outputs_are_a_fault_except_under_cuda_graphs(tmp_path):
    project = copy_into(tmp_path)
    text = (tmp_path / "other/static_outputs.py").read_text()
    project.write(
        "other/graphed.py", text.replace("# ///\n", "# config.inductor.triton.cudagraphs = true\n# ///\n")
    )
    run = project.run("other/static_outputs.py", "other/graphed.py", "--device", "cpu:0")
    plain, graphed = (run.cell(name, "compile.static", "cpu:0") for name in ("static_outputs", "graphed"))
    assert {found.check for found in plain.findings} == {"aliasing"}
    assert "CUDA graphs" in graphed.not_compared[0].reason
    assert [(found.check, found.aspect) for found in graphed.findings] == [("unchecked", "CUDA graphs")]
