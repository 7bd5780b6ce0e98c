"""The results, case headers and `torchcase-known.toml` that ad88983 wrote still open, and mean the same."""

import contextlib
import json
import shutil

import pytest

from case_project import CaseProject
from released_files import assert_opens_whole, unpack_into
from torchcase.cli import main
from torchcase_reports.formats.results_file import read_results

# It compiles nothing. ad88983 passed it with a warning, and it is `unchecked` now.
NO_GRAPH = "cases/bare_error.py::compile.eager-cpu"
# A file named `worse` in the project makes the faults of these cells larger, or other ones.
WORSENED = [
    "cases/grid.py::compile.off-cpu[dtype=int64,size=3]",
    "cases/ranks.py::compile.eager-cpu",
    "cases/script_raises.py::as_written-cpu",
    "cases/script_values.py::as_written-cpu",
    "tests/test_prices.py::test_doubles[1]::as_written-cpu",
    "tests/test_prices.py::test_negates::as_written-cpu",
]
SELECTION = "(int64 and size=3) or ranks.py or script_raises or script_values or doubles[1] or negates"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ad88983")
    unpack_into(folder, "ad88983")
    return folder


@pytest.fixture(scope="module")
def present(stored):
    """The results files of the stored project's runs today: `red`, `blessed`, and blessed but `worse`."""
    project = CaseProject(stored / "today")

    def run(name, files, *options):
        shutil.copytree(stored / files, project.root, dirs_exist_ok=True)
        project.run(*options, "--out", stored / name)
        return stored / name / "results.json"

    runs = {"red": run("red", "project"), "blessed": run("known", "blessed")}
    project.write("worse", "")
    return runs | {"worse": run("worse", "blessed", "-k", SELECTION)}


def verdicts(file):
    return {cell.id: cell.verdict for cell in read_results(file).cells}


def failed(file):
    return [cell for cell, verdict in verdicts(file).items() if verdict == "fail"]


@pytest.fixture
def classes(capsys):
    def of_failures(head, base):
        main(["report", str(head), "--base", str(base), "--format", "json"])
        return {one["test"]: one["class"] for one in json.loads(capsys.readouterr().out)["failures"]}

    return of_failures


@pytest.mark.parametrize("name", ["red.json", "blessed.json"])
def test_its_results_open_whole(stored, tmp_path, name):
    assert_opens_whole(stored / name, tmp_path / name)


@pytest.mark.parametrize("form", ["markdown", "html", "json"])
@pytest.mark.parametrize(("name", "status"), [("red.json", 1), ("blessed.json", 0)])
def test_its_results_make_every_report(stored, name, status, form):
    assert main(["report", str(stored / name), "--format", form]) == status


def test_its_failures_are_excused_by_themselves_and_not_by_known_ones(stored, classes):
    red = stored / "red.json"
    assert len(failed(red)) == 39
    assert classes(red, red) == dict.fromkeys(failed(red), "broken_trunk")
    assert classes(red, stored / "blessed.json") == dict.fromkeys(failed(red), "new")


def test_its_blessed_results_leave_nothing_to_bless(stored, tmp_path, capsys):
    for files in ("project", "blessed"):
        shutil.copytree(stored / files, tmp_path, dirs_exist_ok=True)
    with contextlib.chdir(tmp_path):
        assert main(["bless", str(stored / "blessed.json"), "--diff"]) == 0
    assert "+++" not in capsys.readouterr().out


def test_its_failures_excuse_the_same_ones_today(stored, present, classes):
    excused = dict.fromkeys(failed(stored / "red.json"), "broken_trunk")
    assert classes(present["red"], stored / "red.json") == {**excused, NO_GRAPH: "new"}


def test_its_failures_excuse_no_worse_ones(stored, present, classes):
    assert classes(present["worse"], stored / "red.json") == dict.fromkeys(WORSENED, "new")


def test_its_known_entries_match_the_same_findings_today(stored, present):
    assert verdicts(present["blessed"]) == {**verdicts(stored / "blessed.json"), NO_GRAPH: "fail"}


def test_its_known_entries_match_no_worse_ones(present):
    assert failed(present["worse"]) == WORSENED
