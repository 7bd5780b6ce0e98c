import json
import subprocess
import sys
from pathlib import Path

import pytest

from report_builders import cell, failing, junit_xml, results
from torchcase.cli import main
from torchcase_reports.formats.results import Shard
from torchcase_reports.formats.results_file import write_results


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()


@pytest.fixture
def report(capsys):
    def call(*arguments):
        code = main(["report", *arguments])
        return code, "".join(capsys.readouterr())

    return call


def save(name, *cells, **fields):
    write_results(results(*cells, **fields), Path(name))
    return name


def test_json_and_the_exit_code_follow_regressions_only(report):
    Path("unit é.xml").write_bytes(junit_xml(t=None, u="boom"))
    warned = cell("w", warnings=("no graph",))
    head = [save("head.json", failing(), warned, cell("g", "unsupported", reason="no GPU")), "unit é.xml"]
    code, text = report(
        *head, "--base", save("base.json", cell()), "--base", "unit é.xml", "--format", "json"
    )
    found = json.loads(text)
    assert (code, found["counts"]) == (1, {"tests": 5, "passed": 2, "failed": 2, "skipped": 1})
    assert [(failure["test"], failure["class"]) for failure in found["failures"]] == [
        ("cases/a.py::compile.inductor-cpu", "new"),
        ("tests.test_lib.TestLib::u", "broken_trunk"),
    ]
    assert (found["warnings"][0]["message"], found["unsupported"]) == ("no graph", {"no GPU": 1})
    assert report(*head, "--base", "head.json", "--base", "unit é.xml")[0] == 0


def test_history_is_grouped_by_commit(report):
    arguments = [
        save("head.json", failing()),
        "--history",
        save("red.json", failing(), commit="1"),
        "--history",
    ]
    assert report(*arguments, save("same.json", cell(), commit="1"))[0] == 0
    assert report(*arguments, save("other.json", cell(), commit="2"))[0] == 1


def test_a_folder_of_shards_is_one_run(report):
    save("all/1/results.json", cell(), shard=Shard(1, 2))
    code, text = report("all")
    assert (code, "shard 2 of 2" in text) == (1, True)
    save("all/2/results.json", cell("b"), shard=Shard(2, 2))
    Path("all/unit.xml").write_bytes(junit_xml(t=None))
    code, text = report("all", "all/unit.xml")
    assert (code, "3 tests: 3 passed" in text) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["one.json", "two.json"], "one.json is from commit 111 and two.json from 222"),
        (["one.json", "--base", "one.json", "--base", "two.json"], "cannot mix different commits"),
        (["one.json", "--history", "absent.json"], "absent.json: no such file"),
        (["one.json", "--base", "pyproject.toml"], "pyproject.toml: the file is empty"),
        (["empty"], "empty: this folder holds no results.json"),
        (["one.json", "--dry-run"], "--dry-run goes with --post"),
    ],
)
def test_bad_input_is_a_usage_error(report, arguments, message):
    save("one.json", cell(), commit="111")
    save("two.json", cell(), commit="222")
    Path("empty").mkdir()
    code, text = report(*arguments)
    assert (code, message in text, "✅" in text) == (4, True, False)


def test_settings_come_from_the_projects_root(report, monkeypatch):
    Path("pyproject.toml").write_text(
        '\ufeff[tool.torchcase.unstable]\r\ntests = ["cases/a.py"]\r\n'
        '[tool.torchcase.report]\ntemplate = "mine.md"\nlinks = { Docs = "https://docs.test" }'
    )
    Path("mine.md").write_text("\ufeff{{ headline }} {{ links[0].title | link(links[0].url) }}")
    save("deep/results.json", failing())
    monkeypatch.chdir("deep")
    assert report("results.json") == (
        0,
        "✅ You can merge normally! (1 Unrelated Failure) [Docs](https://docs.test)",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.torchcase.unstable]\njob = []", ":2: unknown key 'job' in unstable. Did you mean 'jobs'?"),
        ("[tool.torchcase.unstable]\njobs = 'gpu'", "unstable.jobs: expected `array`, got string"),
        ("[tool.torchcase]\nunstable = ['gpu']", "unstable: expected table"),
        ("[tool.torchcase.report]\nlinks = { Docs = 'docs' }", "must start with https://"),
        ("[tool.torchcase", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(report, text, message):
    Path("pyproject.toml").write_text(text)
    code, said = report(save("head.json", cell()))
    assert (code, "pyproject.toml:" in said, message in said) == (4, True, True)


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_it_needs_no_torch_numpy_pytest_or_utf8_locale(form):
    script = (
        "import sys; sys.modules.update(torch=None, numpy=None, pytest=None, github=None);"
        "from torchcase.cli import main; sys.exit(main())"
    )
    Path("unit.xml").write_bytes(junit_xml(t=None))
    command = [
        sys.executable,
        "-c",
        script,
        "report",
        save("head.json", cell()),
        "unit.xml",
        "--format",
        form,
    ]
    done = subprocess.run(command, capture_output=True, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert "✅ No Failures" in done.stdout.decode()
