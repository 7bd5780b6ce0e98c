"""A project's own pytest settings and conftest.py neither hide cells nor are blamed on them."""

import json

import pytest

from torchcase.cli import main

DROPPING = "def pytest_collection_modifyitems(items):\n    items[:] = [item for item in items if 'compile' not in item.name]"
COMPILED = "cases/a.py::compile.eager-cpu"


@pytest.fixture
def two_cases(project):
    project.add("a", header="devices = ['cpu']", modes=["compile.eager"])
    project.add("b", header="devices = ['cpu']\ntags = ['slow']")
    return project


@pytest.mark.parametrize(
    ("conftest", "arguments", "missing"),
    [
        (DROPPING, [], [COMPILED]),
        (DROPPING, ["-n", "2"], [COMPILED]),
        (DROPPING, ["-k", "compile"], [COMPILED]),
        (DROPPING, ["--lf"], [COMPILED]),
        ("collect_ignore = ['cases/a.py']", [], ["cases/a.py::eager-cpu", COMPILED]),
    ],
)
def test_cells_that_a_conftest_removes_make_the_run_incomplete(two_cases, conftest, arguments, missing):
    two_cases.write("conftest.py", conftest)
    run = two_cases.run(*arguments)
    assert (run.status, [cell.id for cell in run.results.not_run]) == (2, missing)
    assert "did not run: conftest.py removed cells" in run.output and "-- --noconftest" in run.output
    assert "❌ 1 Incomplete Run" in two_cases.comment()


@pytest.mark.parametrize(
    "arguments",
    [["-k", "not compile"], ["-m=slow"], ["cases/b.py"], ["--", "--ignore", "cases/a.py"], ["--", "--deselect=cases/a.py"]],
)  # fmt: skip
def test_what_the_command_itself_leaves_out_is_not_missing(two_cases, arguments):
    two_cases.write("conftest.py", DROPPING)
    run = two_cases.run(*arguments)
    assert (run.status, run.results.not_run, run.results.deselected) == (0, (), ())


@pytest.mark.parametrize(
    ("options", "count"), [("-m slow", 2), ("--ignore cases/a.py", 2), ("--torchcase-mode eager", 1)]
)
def test_cells_that_addopts_deselects_are_counted_in_every_report(two_cases, capsys, options, count):
    two_cases.write("pyproject.toml", f"[tool.pytest.ini_options]\naddopts = '{options}'")
    run = two_cases.run()
    assert (run.status, len(run.results.deselected), run.results.deselected_by) == (0, count, options)
    assert f"deselected by the project's pytest options: {options}" in run.output
    page = (two_cases.root / "torchcase-results/report.html").read_text()
    assert all(f"{count} more deselected" in text for text in (two_cases.comment(), page))
    main(["report", str(two_cases.root / "torchcase-results/results.json"), "--format", "json"])
    assert json.loads(capsys.readouterr().out)["deselected"] == {options: count}


def test_addopts_that_only_list_are_no_pass(two_cases):
    two_cases.write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--collect-only'")
    run = two_cases.run()
    assert run.status == 5 and "addopts" in run.output


def test_warnings_as_errors_and_a_coverage_gate(project):
    settings = "filterwarnings = ['error']\naddopts = '--cov=library --cov-fail-under=90'"
    project.write("pyproject.toml", f"[tool.pytest.ini_options]\n{settings}")
    project.write("library/__init__.py", "unused = 1")
    project.add("a", header="expect.output = [2, 2, 2]")
    run = project.spawn("torchcase", "run", "--device", "cpu")
    assert (run.status, run.cell("a").verdict) == (1, "pass") and "Traceback" not in run.output
    assert "a pytest plugin failed the run" in run.output and "coverage of 90% not reached" in run.output
    assert project.spawn("torchcase", "run", "--device", "cpu", "--", "--no-cov").status == 0
