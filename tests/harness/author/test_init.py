"""`torchcase init`."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from reports.bot.workflow_runner import git
from reports.bot.workflow_syntax import load
from torchcase.author.init import repository as init
from torchcase.author.init import workflows
from torchcase.case.project import load_project
from torchcase.checks import check_names
from torchcase.cli import main
from torchcase_reports.settings.bot import read_bot_settings, read_flows

SOURCE = "git+https://git.invalid/torchcase@v1"


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "mon dépôt"
    root.mkdir()
    git(root, "init", "--initial-branch=master")
    monkeypatch.chdir(root)
    return root


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def source_in(root):
    return load(root / ".github" / workflows.INSTALL_ACTION)["inputs"]["source"]["default"]


def test_a_new_repository_gets_workflows_settings_and_a_case_that_passes(root, monkeypatch):
    (root / "docs").mkdir()
    monkeypatch.chdir(root / "docs")
    assert main(["init", "--source", SOURCE]) == 0
    assert source_in(root) == SOURCE
    assert load(root / ".github" / workflows.CASES_WORKFLOW)["on"]["push"]["branches"] == ["master"]
    assert not read_bot_settings(root).merge.enabled
    run = [sys.executable, "-m", "torchcase", "run", "--ciflow", "default", "--mode", "eager"]
    done = subprocess.run(run, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_weekly_search_is_added_only_on_request(root):
    workflow = root / ".github" / workflows.FIND_WORKFLOW
    assert main(["init", "--source", SOURCE]) == 0 and not workflow.exists()
    assert main(["init", "--source", SOURCE, "--find"]) == 0
    assert any(
        step.get("run", "").startswith("torchcase find") for step in load(workflow)["jobs"]["find"]["steps"]
    )


def test_the_commented_out_settings_are_valid(root):
    main(["init", "--source", SOURCE])
    file = root / "pyproject.toml"
    file.write_text(re.sub(r"(?m)^# (\[tool|\w+ = )", r"\1", file.read_text()))
    assert (
        set(read_flows(root))
        == set(load_project(root, check_names()).settings.ciflow)
        == {"default", "releases", "cuda"}
    )
    assert "cuda" in read_bot_settings(root).runners


def test_nothing_is_overwritten(root, capsys):
    main(["init", "--source", SOURCE])
    (root / ".github" / workflows.CASES_WORKFLOW).write_text("mine")
    (root / "cases/first_case.py").rename(root / "cases/mine.py")
    before = contents(root)
    assert main(["init", "--source", "git+https://git.invalid/other"]) == 0
    assert contents(root) == before
    assert "kept  .github/workflows/torchcase.yml (it differs" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [
        b'[project]\nname = "caf\xc3\xa9"  # no newline at the end',
        b'\xef\xbb\xbf[project]\r\nname = "a"\r\n',
        b'[tool.torchcase]\npaths = ["checks"]\n[tool.torchcase.bot]\nquiet = true\n',
    ],
)
def test_existing_settings_are_only_added_to(root, text):
    (root / "pyproject.toml").write_bytes(text)
    assert main(["init", "--source", SOURCE]) == 0
    after = (root / "pyproject.toml").read_bytes()
    assert after.startswith(text) and after.count(b"\r\n") in (0, after.count(b"\n"))
    assert "default" in read_flows(root)
    assert (load_project(root, check_names()).case_paths[0] / "first_case.py").is_file()


def test_the_bot_listens_to_the_other_pull_request_workflows(root):
    folder = root / ".github/workflows"
    folder.mkdir(parents=True)
    (folder / "a.yml").write_text("name: 'C++: build'  # all of it\non: [push, pull_request]\n")
    (folder / "b.yaml").write_bytes(b"\xef\xbb\xbfname: Lint \r\non:\r\n  pull_request:\r\n")
    (folder / "c.yml").write_text("on: pull_request\n")
    (folder / "d.yml").write_text("name: Release\non: push\n")
    (folder / "e.yml").write_text("name: Queue\non: merge_group\n")
    main(["init", "--source", SOURCE])
    listened = load(root / ".github" / workflows.BOT_WORKFLOW)["on"]["workflow_run"]["workflows"]
    assert listened == ["torchcase", r"C\+\+: build", "Lint", ".github/workflows/c.yml", "Queue"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("https://git.invalid/torchcase", "git+https://git.invalid/torchcase"),
        (
            "https://files.invalid/torchcase-1-py3-none-any.whl",
            "https://files.invalid/torchcase-1-py3-none-any.whl",
        ),
        (f"torchcase @ {SOURCE}", f"torchcase @ {SOURCE}"),
        ('third "party": #1', './third "party": #1'),
    ],
)
def test_sources(root, given, written):
    (root / 'third "party": #1').mkdir()
    assert main(["init", "--source", given]) == 0
    assert source_in(root) == written


def test_the_source_defaults_to_where_this_copy_came_from(root, monkeypatch):
    origin = {"url": "https://git.invalid/torchcase", "vcs_info": {"vcs": "git", "commit_id": "a" * 40}}
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(init, "metadata", SimpleNamespace(distribution=lambda name: installed))
    assert main(["init"]) == 0
    assert source_in(root) == f"git+https://git.invalid/torchcase@{'a' * 40}"


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ([], "", "Pass --source"),
        (["--source", "torchcase"], "", "not on PyPI"),
        (["--source", "git+https://me:secret@git.invalid/t"], "", "holds a credential"),
        (["--source", "https://git.invalid/${{ secrets.KEY }}"], "", "would not stay text"),
        (["--source", SOURCE, "--branch", "a b"], "", "the name of a branch"),
        (["--source", SOURCE, "nowhere"], "", "not a folder"),
        (["--source", SOURCE, "--tests", "nowhere"], "", "no such file or folder"),
        (["--source", SOURCE, "--tests", ".."], "", "no such file or folder"),
        (["--source", SOURCE, "--target", "mylib.*"], "", "Name those with --tests"),
        (["--source", SOURCE, "--tests", ".", "--target", "src/mylib"], "", "a glob of dotted names"),
        (
            ["--source", SOURCE, "--tests", "."],
            '[tool.torchcase]\ntests = ["a"]',
            'already sets tests = ["a"]',
        ),
        (["--source", SOURCE, "--tests", "."], "[tool]\ntorchcase.timeout = 9", "dotted keys"),
        (["--source", SOURCE], "[project", "not valid TOML"),
        (["--source", SOURCE], 'project.requires-python = ">=three"', "not a range of Python versions"),
        (["--source", SOURCE], "tool = { ruff = {} }", "inline table"),
    ],
)
def test_bad_input_writes_nothing(root, capsys, arguments, settings, message):
    (root / "pyproject.toml").write_text(settings)
    before = contents(root)
    assert main(["init", *arguments]) == 4
    assert message in capsys.readouterr().err
    assert contents(root) == before


def install_inputs(root):
    inputs = load(root / ".github" / workflows.INSTALL_ACTION)["inputs"]
    return {name: spec["default"] for name, spec in inputs.items()}


@pytest.mark.parametrize(
    ("settings", "pinned", "python"),
    [
        ("", "", "3.12"),
        ('project.requires-python = ">=3.9"', "3.9", "3.12"),
        ('project.requires-python = ">=3.9"', "\ufeff3.13.2\r\n", "3.13"),
        ('project.requires-python = ">= 3.13"', "", "3.13"),
        ('project.requires-python = ">=3.10, <3.12"', "", "3.11"),
        ('project.requires-python = "~=3.11.4"', "", "3.11"),
        ('project.requires-python = "==3.12.3"', "", "3.12"),
        ('project.requires-python = ">=3.9,<=3.12"', "", "3.11"),
        ('project.requires-python = ">=3.9,<=3.11"', "", "3.11"),
        ('[tool.poetry.dependencies]\npython = "^3.13"', "", "3.13"),
        ('[tool.poetry.dependencies]\npython = "~3.9 || ~3.11"', "", "3.11"),
        ('[tool.poetry.dependencies]\npython = ">=3.8 <3.12"', "", "3.11"),
        ('[tool.poetry.dependencies]\npython = "3.11"', "", "3.11"),
        ('[tool.poetry.dependencies]\npython = "*"', "", "3.12"),
    ],
)
def test_the_python_is_one_that_the_project_allows(root, settings, pinned, python):
    (root / "pyproject.toml").write_text(settings)
    (root / ".python-version").write_text(pinned, encoding="utf-8")
    assert main(["init", "--source", SOURCE]) == 0
    assert install_inputs(root)["python-version"] == python


def test_a_project_for_older_pythons_is_not_installed_and_is_told_why(root, capsys):
    (root / "pyproject.toml").write_text('[project]\nrequires-python = "<3.11"\ndependencies = ["torch"]')
    assert main(["init", "--source", SOURCE]) == 0
    assert install_inputs(root)["project"] == ""
    assert "does not install the project" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("more", "project"),
    [
        ("", "--requirement=pyproject.toml"),
        ('[build-system]\nrequires = ["setuptools"]', "--requirement=pyproject.toml"),
        ('[build-system]\nrequires = ["setuptools"]\n[tool.setuptools]\npackages = ["a"]', "--editable=."),
        ('[build-system]\nbuild-backend = "hatchling.build"', "--editable=."),
    ],
)
def test_a_project_that_cannot_be_built_gets_only_its_dependencies(root, more, project):
    (root / "pyproject.toml").write_text(f'[project]\ndependencies = ["torch"]\n{more}')
    main(["init", "--source", SOURCE])
    assert install_inputs(root)["project"] == project


@pytest.mark.parametrize("before", [None, b"*.pyc", b"*.pyc\r\n", b"/torchcase-results\n"])
def test_git_ignores_the_results(root, before):
    if before:
        (root / ".gitignore").write_bytes(before)
    for _ in range(2):
        main(["init", "--source", SOURCE])
    after = (root / ".gitignore").read_bytes()
    assert after.startswith(before or b"") and after.count(b"torchcase-results") == 1
    assert git(root, "check-ignore", "torchcase-results/results.json")


@pytest.mark.parametrize(("enabled", "level"), [("true", "write"), ("false", "read")])
def test_the_bot_may_write_code_only_where_merging_is_on(root, enabled, level):
    (root / "pyproject.toml").write_text(f"[tool.torchcase.bot.merge]\nenabled = {enabled}")
    main(["init", "--source", SOURCE])
    for name in (workflows.BOT_WORKFLOW, workflows.CATCH_UP_WORKFLOW):
        assert load(root / ".github" / name)["jobs"]["bot"]["permissions"]["contents"] == level


@pytest.mark.parametrize("package", ["mylib", "src/mylib"])
def test_setuptools_still_finds_the_one_package(root, package):
    (root / "pyproject.toml").write_text('[project]\nname = "mylib"\nversion = "1"')
    (root / package).mkdir(parents=True)
    (root / package / "__init__.py").touch()
    assert main(["init", "--source", SOURCE]) == 0
    build = "from setuptools import build_meta; build_meta.prepare_metadata_for_build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=root, check=True, capture_output=True)
    assert {file.read_text() for file in root.rglob("top_level.txt")} == {"mylib\n"}
    (folder,) = load_project(root, check_names()).case_paths
    assert (folder / "first_case.py").is_file()
    assert install_inputs(root)["project"] == ("--editable=." if "src" in package else "")


def test_a_library_with_no_cases_is_set_up_by_one_command(root, monkeypatch):
    (root / "tests").mkdir()
    monkeypatch.chdir(root / "tests")
    assert main(["init", "--source", SOURCE, "--tests", ".", "--target", "mylib.*"]) == 0
    before = contents(root)
    settings = load_project(root, check_names()).settings
    assert (settings.tests, settings.targets, settings.paths) == (("tests",), ("mylib.*",), ())
    assert not any("first_case" in name for name in before)
    for again in ([], ["--tests", ".", "--target", "mylib.*"]):
        assert main(["init", "--source", SOURCE, *again]) == 0
        assert contents(root) == before


@pytest.mark.parametrize(
    "text",
    [
        b"[tool.torchcase]",
        b"[tool.torchcase]  # ours\r\ntimeout = 9\r\n",
        b"[tool.torchcase.bot]\nquiet = true\n",
    ],
)
def test_tests_and_targets_join_the_settings_that_are_there(root, text):
    (root / "pyproject.toml").write_bytes(text)
    (root / 'my "tests"').mkdir()
    assert (
        main(["init", "--source", SOURCE, "--tests", 'my "tests"', "--target", "a.*", "--target", "b"]) == 0
    )
    settings = load_project(root, check_names()).settings
    assert (settings.tests, settings.targets, settings.paths) == (('my "tests"',), ("a.*", "b"), ())
    after = (root / "pyproject.toml").read_bytes()
    assert set(text.splitlines()) <= set(after.splitlines()) and after.count(b"\r\n") in (
        0,
        after.count(b"\n"),
    )


@pytest.mark.parametrize(
    ("settings", "file", "project", "extras"),
    [
        (
            "[project.optional-dependencies]\ndev = []\ntest = []",
            "a",
            "",
            "--extra=test\n--requirement=pyproject.toml",
        ),
        ("[dependency-groups]\ntests = []", "uv.lock", "", "--group=tests"),
        ("[tool.poetry.group.dev.dependencies]\npytest = '*'", "poetry.lock", "", "--with=dev"),
        ("[tool.poetry.extras]\nall = ['torch', 'jax']\npt = ['torch']", "poetry.lock", "", "--extras=pt"),
        ("", "requirements-dev.txt", "--requirement=requirements-dev.txt", ""),
    ],
)
def test_what_the_tests_need_is_installed(root, settings, file, project, extras):
    (root / "pyproject.toml").write_text(settings)
    (root / file).touch()
    assert main(["init", "--source", SOURCE, "--tests", "."]) == 0
    inputs = install_inputs(root)
    assert (inputs["project"], inputs["cpu-extras"], inputs["gpu-extras"]) == (project, extras, extras)
