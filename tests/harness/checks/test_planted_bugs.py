"""Each check catches a deliberately wrong torch, `repro` shows what it caught, and the near misses pass."""

import re
from pathlib import Path

import pytest

from expected_findings import assert_findings, found
from planted_cases import BUGS, HEALTHY, plant_in
from released_files import released_results
from torchcase.checks import all_checks
from torchcase.cli import main
from torchcase_reports.formats.results_file import write_results

RELEASED = {Path(cell.case).stem: cell for cell in released_results("planted").cells if cell.findings}
# Rounding alone can do what was planted there, so it is unchecked.
del RELEASED["ill_conditioned"]
# Nothing is wrong with these, and nothing could have shown it.
UNCHECKED = {
    "ill_conditioned": found("unchecked", place="output", words="rounding alone can change it"),
    "recompile_limit": found("unchecked", words="hit its recompile limit"),
}
TWO_CONSTANTS = "def model(v, n):\n    return v * n\ncalls = [(torch.ones(2), 2), (torch.ones(2), 3)]"


@pytest.fixture(scope="module")
def run(module_project):
    plant_in(module_project)
    module_project.add("constant", TWO_CONSTANTS, modes=["export.nonstrict.onnx"])
    return module_project.run("bugs", "healthy", "cases", "--device", "cpu", "--require", "export.*")


def cells_of(run, name, folder):
    return [cell for cell in run.results.cells if cell.case == f"{folder}/{name}.py"]


def bug_cell(run, name):
    (cell,) = [cell for cell in cells_of(run, name, "bugs") if cell.mode == BUGS[name].mode]
    return cell


def healthy_cell(run, name):
    return cells_of(run, name, "healthy")[-1]


def test_every_check_has_a_planted_bug():
    # No plain script can show a `bounds` finding here, so that one is planted in test_emulated_gpu.py.
    assert {"unchecked", "bounds", *(bug.finding["check"] for bug in BUGS.values())} == set(all_checks())


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_reported_once_by_its_check(run, name):
    bug, cell = BUGS[name], bug_cell(run, name)
    places = 5 if name.endswith("in_many_places") else 1
    assert cell.verdict == "fail", cell
    earlier = found(bug.finding["check"], stage=bug.finding["stage"])
    assert_findings(cell, *[earlier] * (places - 1), bug.finding)
    finding = cell.findings[-1]
    assert finding.symptom and finding.symptom in finding.message


@pytest.mark.parametrize("name", HEALTHY)
def test_the_near_miss_passes(run, name):
    *earlier, last = cells_of(run, name, "healthy")
    assert_findings(last, *([UNCHECKED[name]] if name in UNCHECKED else []))
    assert last.verdict == ("fail" if name in UNCHECKED else "pass"), last
    assert all((cell.verdict, cell.findings) == ("pass", ()) for cell in earlier), earlier


def test_what_the_first_release_would_have_blessed_still_matches(run):
    for name, cell in RELEASED.items():
        assert cell.findings[0].symptom in bug_cell(run, name).findings[0].message, name


def test_the_cached_mode_runs_what_another_process_compiled(run):
    cell = healthy_cell(run, "cached_training")
    assert cell.cache_hits >= 1 and not cell.warnings


@pytest.mark.parametrize(
    ("name", "check", "reason"),
    [
        ("clock", "values", "output[1]: eager does not agree with itself"),
        ("ill_conditioned", "values", "output: rounding alone can change it"),
        ("opaque", "values", "output[1]: a lock shows no contents"),
        ("dropout", "values", "output[0]: it depends on Inductor's own random numbers"),
        ("dropout", "globals", "random generator"),
        ("export_prints", "stdout", "side effects"),
        ("export_prints", "expect", "side effects"),
        ("generator_edits_source", "values", "calls after call 1"),
        ("own_backward", "gradients", "freed its graph"),
        ("ignored", "dtype", "ignored: r"),
        ("converted", "gradients", "ONNX Runtime runs inference only"),
    ],
)
def test_what_was_not_compared_is_said(run, name, check, reason):
    """The reason is all that a user gets, so its words are the subject."""
    cell = healthy_cell(run, name)
    assert any(entry.check == check and reason in entry.reason for entry in cell.not_compared), cell


def test_a_traceback_holds_only_the_users_code(run):
    (finding,) = bug_cell(run, "raises").findings
    assert all(line.startswith(("bugs/raises.py:", "_planting.py:")) for line in finding.detail.splitlines())
    assert 'raise KeyError("lost")' in finding.detail


def test_a_hang_shows_where_it_hung(run):
    assert "time.sleep(600)" in bug_cell(run, "timeout").findings[0].detail


def test_text_gets_a_diff(run):
    assert bug_cell(run, "stdout").findings[0].detail == "--- eager\n+++ compiled\n+extra"


def script_for(project, name, results):
    script = project.root / f"{results.stem}_{name}.py"
    cell = f"{project.root}/bugs/{name}.py::{BUGS[name].mode}-cpu"
    assert main(["repro", cell, "--results", str(results), "-o", str(script), "--force"]) == 0
    return script


@pytest.fixture(scope="module")
def scripts(run, module_project):
    results = module_project.root / "torchcase-results/results.json"
    return {name: script_for(module_project, name, results) for name in BUGS}


@pytest.mark.parametrize("name", BUGS)
def test_repros_script_fails_on_the_bug_alone(scripts, module_project, run_script, name):
    with_bug, without = (run_script(scripts[name], module_project.root, PLANTED=on) for on in ("yes", "no"))
    assert with_bug.status != 0
    assert not re.search(r"(Name|Attribute|Type|Syntax|ModuleNotFound)Error", with_bug.output)
    assert without.status == 0, without.output


# Its words do not tell a Python int from a tensor of one element, nor say that a tensor was compared in part.
@pytest.mark.parametrize("name", [name for name in RELEASED if name not in ("attribute", "partly_written")])
def test_the_first_releases_results_give_the_same_script(scripts, module_project, name):
    stored = module_project.root / "released.json"
    if not stored.exists():
        write_results(released_results("planted"), stored)

    def code(script):
        """Without the docstring, which quotes numbers that vary between CPUs."""
        return script.read_text().partition('\n"""\n')[2]

    assert code(script_for(module_project, name, stored)) == code(scripts[name]) != ""


def test_onnx_is_not_blamed_for_a_constant_that_export_fixed(run):
    assert_findings(run.cell("constant", "export.nonstrict.onnx"), found("raises", call=2, stage="call"))
