"""The case files and results of the first release still open, whole, and mean the same."""

import json

import pytest

from released_files import assert_opens_whole, released_verdicts, unpack_into
from torchcase.cli import main


@pytest.fixture(scope="module")
def stored(module_project):
    unpack_into(module_project.root)
    return module_project


@pytest.mark.parametrize("name", ["cases.json", "planted.json"])
def test_its_results_open_whole(stored, tmp_path, name):
    assert_opens_whole(stored.root / name, tmp_path / name)


@pytest.mark.parametrize(("name", "status", "count"), [("cases.json", 0, 0), ("planted.json", 1, 70)])
def test_its_results_make_a_report(stored, name, status, count):
    comment, data = (stored.torchcase("report", name, "--format", form) for form in ("markdown", "json"))
    assert (comment.status, data.status, len(json.loads(data.output)["failures"])) == (status, status, count)


def test_its_results_leave_nothing_to_bless(stored, monkeypatch, capsys):
    monkeypatch.chdir(stored.root)
    assert main(["bless", "cases.json", "--diff"]) == 0
    assert "+++" not in capsys.readouterr().out


def test_its_cases_get_the_verdicts_that_it_gave(stored):
    """The unedited ones are checked in the run of the shipped cases."""
    verdicts = released_verdicts(edited=True)
    cases = sorted({cell.partition("::")[0] for cell in verdicts})
    run = stored.run(*cases, "--device", "cpu", "--require", "dependencies")
    assert run.verdicts == verdicts, run.output
