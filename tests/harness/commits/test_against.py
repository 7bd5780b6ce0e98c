"""`torchcase run --against`, in real git repositories."""

import json
import signal
import sys
from functools import partial

import psutil
import pytest

from git_project import GitProject
from torchcase.commits.git import Git
from torchcase.commits.worktree import worktree_of
from waiting import wait_until

LIBRARY = "def scale(v):\n    return v * 2\n"
USES_LIBRARY = "import mylib\nmodel = mylib.scale\nargs = (torch.ones(3),)\n"
# As `pip install -e` leaves it for setuptools: a finder that maps the name to the working tree.
EDITABLE = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "mylib" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def repository(tmp_path):
    return GitProject(tmp_path / "my project é")


def with_src_layout(repository):
    repository.add("a", USES_LIBRARY)
    file = repository.write("src/mylib/__init__.py", LIBRARY)
    repository.commit("first")
    file.write_text(LIBRARY.replace("2", "32"))
    return file


def report(repository):
    out = "torchcase-results"
    return json.loads(
        repository.torchcase("report", out, "--base", f"{out}/baseline.json", "--format=json").output
    )


def test_a_new_break_blocks_until_it_is_blessed_and_the_users_work_stays(repository, monkeypatch):
    repository.add("a", USES_LIBRARY, modes=["eager", "compile.eager"])
    repository.commit("first", mylib=LIBRARY, notes="")
    repository.write("notes.py", "stashed = 1")
    repository.git("stash")
    repository.write("notes.py", "staged = 1")
    repository.git("add", "notes.py")
    repository.write("mylib.py", LIBRARY.replace("    return", "    print(end='')\n    return"))
    repository.write(".git/hooks/post-checkout", "#!/bin/sh\nexit 1\n").chmod(0o755)
    before = repository.state()
    # As in a pre-commit hook.
    monkeypatch.setenv("GIT_INDEX_FILE", str(repository.root / ".git/index"))

    run = repository.run("--against", "main", "--device", "cpu")
    assert (run.status, repository.state()) == (1, before), run.output
    assert "new graph break at mylib.py:2" in run.output and repository.comment_colour() == "red"

    assert repository.torchcase("bless").status == 0
    assert "# max_graph_breaks = 1\n" in (repository.root / "cases/a.py").read_text()
    run = repository.run("--against", "main", "--device", "cpu")
    assert run.status == 0 and "using the earlier results" in run.output
    assert [change["kind"] for change in report(repository)["changes"]] == ["budgeted"]


@pytest.mark.parametrize("install", ["path", "finder"])
def test_the_baseline_imports_its_own_code_under_an_editable_install(
    repository, tmp_path, monkeypatch, install
):
    file = with_src_layout(repository)
    (tmp_path / "sitecustomize.py").write_text(EDITABLE.format(file=str(file)))
    monkeypatch.setenv("PYTHONPATH", str(file.parents[1] if install == "path" else tmp_path))
    repository.write(
        "pyproject.toml", '[tool.torchcase.report]\nchanged_results = "block"' * (install == "path")
    )
    run = repository.run("--against", "HEAD", "--device", "cpu")
    assert run.status == (install == "path"), run.output
    (changed,) = report(repository)["changed_results"]
    assert "16 times as large" in changed["message"] and changed["message"] in run.output


def test_a_copy_in_site_packages_is_no_baseline(repository, tmp_path, monkeypatch):
    with_src_layout(repository)
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/mylib.py").write_text(LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    run = repository.run("--against", "HEAD", "--device", "cpu")
    assert (run.status, run.results) == (4, None) and "site-packages/mylib.py" in run.output


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--against", "nowhere"], "names no commit"),
        (["--against=--all"], "names no commit"),
        (["--against", "HEAD~2"], "none of these cases"),
        (["--against", "HEAD~1"], "No module named 'mylib'"),
        (["--against", "HEAD", "--build", "echo no compiler; false"], "no compiler"),
        (["--against", "HEAD", "--watch"], "Leave out --watch"),
        (["--build", "true"], "--against"),
    ],
)
def test_a_baseline_that_cannot_run_is_an_error(repository, arguments, said):
    repository.commit("no case")
    repository.add("a", USES_LIBRARY)
    repository.commit("no library")
    repository.commit("whole", mylib=LIBRARY)
    before = repository.state()
    run = repository.run(*arguments, "--device", "cpu")
    assert (run.status, run.results, repository.state()) == (4, None, before)
    assert said in run.output


def test_tests_that_only_the_baseline_cannot_import_are_no_pass(repository):
    repository.write(".git/info/exclude", "built.py")
    repository.add("a")
    repository.write(
        "test_it.py", "import built, torch\ndef test_it(): torch.compile(built.scale)(torch.ones(2))"
    )
    repository.commit("first", built=LIBRARY)
    arguments = (
        "cases",
        "--tests",
        "test_it.py",
        "--mode",
        "eager",
        "--device",
        "cpu",
    )
    run = repository.run(*arguments, "--against", "HEAD")
    (change,) = report(repository)["changes"]
    assert (run.status, change["kind"]) == (4, "baseline_broken") and "'built'" in change["detail"]


def test_outside_a_repository(project):
    project.add("a")
    run = project.run("--against", "main")
    assert run.status == 4 and "git repository" in run.output


def test_ctrl_c_leaves_no_worktree_and_no_process(repository, tmp_path):
    started = tmp_path / "started"
    body = f"import os, time\nopen({str(started)!r}, 'w').write(str(os.getpid()))\ntime.sleep(600)\n"
    repository.add("a", body)
    repository.commit("first")
    before = repository.state()
    # A job in the background starts with SIGINT ignored.
    listen = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    process = repository.start("torchcase", "run", "--against", "HEAD", "--device", "cpu", preexec_fn=listen)
    wait_until(lambda: started.exists() and started.read_text())
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert (process.returncode, repository.state()) == (2, before), output
    wait_until(lambda: not psutil.pid_exists(int(started.read_text())))


def test_the_worktree_of_a_killed_run_goes_and_the_users_own_stays(repository, tmp_path):
    repository.commit("first")
    repository.git("worktree", "add", "--detach", tmp_path / "unplugged")
    (tmp_path / "unplugged").rename(tmp_path / "elsewhere")
    before = repository.state()
    dies = (
        "import os, pathlib; from torchcase.commits.worktree import *\n"
        "with worktree_of(Git(pathlib.Path.cwd())): os._exit(0)"
    )
    psutil.Popen([sys.executable, "-c", dies], cwd=repository.root).wait()
    assert repository.state() != before
    with worktree_of(Git(repository.root)):
        pass
    assert repository.state() == before
