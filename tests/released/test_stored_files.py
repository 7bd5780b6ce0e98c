"""The case files and results of the first release still open, whole, and mean the same."""

import json

import jsonschema
import pytest

from checkout import REPOSITORY
from first_release import released_verdicts, unpack_into
from torchcase.cli import main
from torchcase_reports.formats.results_file import read_results, write_results


@pytest.fixture(scope="module")
def stored(module_project):
    unpack_into(module_project.root)
    return module_project


@pytest.mark.parametrize("name", ["cases.json", "planted.json"])
def test_its_results_open_whole(stored, tmp_path, name):
    written = json.loads((stored.root / name).read_text())
    write_results(read_results(stored.root / name), tmp_path / name)
    assert json.loads((tmp_path / name).read_text()) == written
    jsonschema.validate(
        written, json.loads((REPOSITORY / "reports/torchcase_reports/results.schema.json").read_text())
    )


@pytest.mark.parametrize(
    ("name", "status", "headline"), [("cases.json", 0, "✅"), ("planted.json", 1, "70 ")]
)
def test_its_results_make_a_comment(stored, capsys, name, status, headline):
    assert main(["report", str(stored.root / name)]) == status
    assert headline in capsys.readouterr().out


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
