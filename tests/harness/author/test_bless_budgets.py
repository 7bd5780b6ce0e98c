"""`bless` accepts new graph breaks and recompiles by writing budgets."""

import tomllib

import pytest
from msgspec.structs import replace

from case_project import case_text
from report_builders import results
from reports.triage.test_regressions import ITEM, PRINT, STEP, compiled
from torchcase_reports.formats.results_file import write_results

TEST = "tests/test_a.py::test_b[x.y]"
BEFORE = compiled(PRINT, graph_breaks=1)
AFTER = compiled(PRINT, replace(ITEM, count=2), replace(STEP, count=3), graph_breaks=2)


def bless(project, case):
    for name, cell in (("base", BEFORE), ("head", AFTER)):
        write_results(results(replace(cell, case=case)), project.root / f"{name}.json")
    run = project.torchcase("bless", "head.json", "--base", "base.json")
    assert run.status == 0, run.output


@pytest.mark.parametrize(
    "saved",
    [
        case_text().encode(),
        case_text(header="# Why it is so.\nknown = []\n[tool.torchcase.expect]\noutput = 1").encode(),
        case_text().replace("\n", "\r\n").encode("utf-8-sig"),
        b"model = abs",
    ],
    ids=["plain", "tables", "windows", "no header"],
)
def test_in_a_header(project, saved):
    file = project.write("cases/a.py", saved)
    bless(project, "cases/a.py")
    blessed = file.read_bytes()
    lines = blessed.splitlines()
    assert {b"# max_graph_breaks = 2", b"# max_recompiles = 3"} <= set(lines)
    assert [line for line in lines if line in saved.splitlines()] == saved.splitlines()
    assert blessed.count(b"\r") in (0, len(lines))
    bless(project, "cases/a.py")
    assert file.read_bytes() == blessed


@pytest.mark.parametrize(
    "earlier", ["", f'["{TEST}"]\ntimeout = 5  # Slow.\n\n["tests/test_a.py::test_c"]\ngrad = false']
)
def test_for_a_test(project, earlier):
    file = project.write("torchcase-known.toml", earlier)
    bless(project, TEST)
    tables = tomllib.loads(earlier)
    tables[TEST] = {**tables.get(TEST, {}), "max_graph_breaks": 2, "max_recompiles": 3}
    assert tomllib.loads(file.read_text()) == tables


def test_a_baseline_that_an_earlier_run_left_is_not_used(project):
    file = project.add("a")
    write_results(results(BEFORE, commit="a" * 40), project.root / "torchcase-results/baseline.json")
    write_results(results(AFTER), project.root / "torchcase-results/results.json")
    assert (project.torchcase("bless").status, file.read_text()) == (0, case_text())
