"""One real `torchcase run --watch`, which the tests edit in turn. Each leaves the project as it found it."""

import contextlib
import functools
import os
import queue
import re
import signal
import threading
import time

import psutil
import pytest

from case_project import CaseProject, case_text
from waiting import is_gone, wait_until

SETTINGS = '[tool.pytest.ini_options]\naddopts = "-n 2"\n[tool.torchcase]\ndevices = ["cpu"]\n'
TWO = "expect.output = 2"
FILES = {
    "pyproject.toml": SETTINGS,
    "shared.py": "VALUE = 2",
    "library/__init__.py": "from library.inner import VALUE",
    "library/inner.py": "VALUE = 2",
    "number.txt": "2",
    # Every interpreter imports it at its start, so the first server holds it, as it holds torch.
    "site/sitecustomize.py": "VALUE = 2",
    "cases/a.py": case_text("import shared\nmodel = lambda: shared.VALUE", TWO),
    "cases/b.py": case_text("import shared\nmodel = lambda: shared.VALUE * 1", TWO),
    "cases/data.py": case_text("model = lambda: int(open('number.txt').read())", TWO),
    "cases/early.py": case_text("from sitecustomize import VALUE\nmodel = lambda: VALUE", TWO),
    "cases/preloaded.py": case_text(
        "import library\nmodel = lambda: library.VALUE", f'{TWO}\npreload = ["library"]'
    ),
    "cases/saving.py": case_text("torch.save(torch.rand(1), 'own.pt')\nmodel = lambda: torch.load('own.pt')"),
}


class Watch:
    def __init__(self, project, *arguments):
        self.project = project
        variables = {**os.environ, "PYTHONPATH": str(project.root / "site")}
        variables.pop("PYTEST_XDIST_WORKER", None)
        # A shell's background job inherits an ignored SIGINT.
        reset = functools.partial(signal.signal, signal.SIGINT, signal.default_int_handler)
        self.process = project.start(
            "torchcase", "run", "--watch", "-v", *arguments, env=variables, preexec_fn=reset
        )
        self._lines = queue.Queue()
        threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)], daemon=True).start()
        self.next_round()

    def next_round(self):
        self.output = ""
        while "watching for edits" not in self.output:
            self.output += self._lines.get(timeout=120)
        self.ran = re.findall(r"^[A-Z]+ (?:cases|tests)/(\w+)\.py", self.output, re.MULTILINE)

    def save(self, path, text):
        """As most editors do. None deletes it."""
        if text is None:
            (self.project.root / path).unlink()
        else:
            self.project.write("draft", text).replace(self.project.root / path)
        self.next_round()

    @contextlib.contextmanager
    def edited(self, path, text):
        self.save(path, text)
        try:
            yield
        finally:
            self.save(path, FILES.get(path))

    @property
    def failing(self):
        return [cell.case[6:-3] for cell in self.project.results().cells if cell.fails_run]

    @property
    def verdicts(self):
        return [cell.verdict for cell in self.project.results().cells]

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    project = CaseProject(tmp_path_factory.mktemp("watch") / "my project é")
    for path, text in FILES.items():
        project.write(path, text)
    with contextlib.closing(Watch(project)) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "readers"),
    [("shared.py", ["a", "b"]), ("number.txt", ["data"]), ("library/inner.py", ["preloaded"])],
)
def test_an_edit_reruns_the_cases_that_loaded_the_file(watch, path, readers):
    with watch.edited(path, FILES[path].replace("2", "3")):
        assert watch.ran == watch.failing == readers
        assert "the servers start again" not in watch.output
    assert watch.ran == readers and not watch.failing and len(watch.project.results().cells) == 6


def test_a_module_that_is_edited_while_no_case_uses_it_is_imported_again(watch):
    with watch.edited("cases/preloaded.py", case_text()):
        watch.project.write("library/inner.py", "VALUE = 3")
        # Long enough for the watch to look, and to find nothing to run.
        time.sleep(1.5)
    assert watch.failing == ["preloaded"]
    watch.save("library/inner.py", FILES["library/inner.py"])


def test_failures_run_first_and_stay_in_sight(watch):
    with watch.edited("cases/b.py", FILES["cases/b.py"].replace("* 1", "* 2")):
        with watch.edited("shared.py", "VALUE = 2 # saved"):
            assert watch.ran == ["b", "a"]
        with watch.edited("number.txt", "02"):
            assert watch.ran == ["data"] and "5 pass, 1 fail; failing: cases/b.py" in watch.output


@pytest.mark.parametrize("path", ["cases/a.py", "shared.py", "library/inner.py", "conftest.py"])
def test_a_syntax_error_is_shown_and_the_watch_goes_on(watch, path):
    with watch.edited(path, "def ("):
        assert "SyntaxError" in watch.output or "invalid syntax" in watch.output
        assert watch.failing or len(watch.project.results().not_run) == 6
    assert watch.verdicts == ["pass"] * 6


def test_new_and_deleted_files_are_noticed(watch):
    with watch.edited("cases/new.py", case_text("import later\nmodel = lambda: 1")):
        assert watch.ran == watch.failing == ["new"]
        with watch.edited("later.py", ""):
            assert watch.ran == ["new"] and not watch.failing
        assert watch.failing == ["new"]
    assert watch.verdicts == ["pass"] * 6


def test_a_new_file_in_a_listed_folder_reruns_the_case(watch):
    watch.project.write("samples/first.txt", "")
    body = "import glob\nmodel = lambda: len(glob.glob('samples/*.txt'))"
    with (
        watch.edited("cases/new.py", case_text(body, "expect.output = 1")),
        watch.edited("samples/more.txt", ""),
    ):
        assert watch.ran == watch.failing == ["new"]


def test_an_edit_while_a_cell_runs_is_not_lost(watch):
    editing = "import os, other\nif other.VALUE == 2:\n    os.system('echo VALUE = 3 > other.py')\n"
    watch.project.write("other.py", "VALUE = 2")
    with watch.edited("cases/new.py", case_text(editing + "model = lambda: other.VALUE", TWO)):
        watch.next_round()
        assert watch.failing == ["new"]


def test_the_servers_start_again_for_what_they_hold_and_for_the_settings(watch):
    watch.save("site/sitecustomize.py", "VALUE = 3")
    assert "the servers start again" in watch.output and watch.failing == ["early"]
    watch.save("pyproject.toml", SETTINGS + "timeot = 1")
    assert "Did you mean 'timeout'?" in watch.output and len(watch.project.results().not_run) == 6
    watch.project.write("site/sitecustomize.py", "VALUE = 2")
    watch.save("pyproject.toml", SETTINGS)
    while watch.verdicts != ["pass"] * 6:
        watch.next_round()
    assert len(watch.ran) == 6


def test_own_tests_are_collected_again_and_ctrl_c_leaves_no_process(project):
    project.write("mine.py", "def double(x):\n    return x * 2")
    test = "import torch, mine\ndef test_it():\n    assert torch.compile(mine.double, backend='eager')(torch.ones(1)) == 2"
    project.write("tests/test_a.py", test)
    with contextlib.closing(Watch(project, "--tests", "tests")) as watch:
        assert watch.verdicts == ["pass"] * 2
        watch.save("mine.py", "def double(x):\n    return x * 3")
        assert "changed: mine.py\n" in watch.output and "failing: tests/test_a.py::test_it" in watch.output
        family = psutil.Process(watch.process.pid).children(recursive=True)
        watch.process.send_signal(signal.SIGINT)
        assert family and watch.process.wait(60) == 2
    wait_until(lambda: all(map(is_gone, family)), 10)


@pytest.mark.parametrize(("option", "said"), [("-n2", "Leave out -n"), ("--mode=egaer", "Did you mean")])
def test_bad_options_end_it_at_once(project, option, said):
    project.add("a")
    run = project.run("--watch", option)
    assert run.status == 4 and said in run.output
