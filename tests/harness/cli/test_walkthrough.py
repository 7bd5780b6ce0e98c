"""Follows the manual's step-by-step pages. In the output that they show, `...` stands for any text."""

import re
import shlex
import sys
from importlib.metadata import version

import pytest
from packaging.version import Version

from checkout import REPOSITORY
from torchcase.interpreters.releases import store

DOCS = REPOSITORY / "docs"
# A code block is a file to save when the sentence before it ends with the file's name.
FILE = r"`(?P<path>[\w/]+\.\w+)`:\n\n(?P<fence>`{3,})\w+\n(?P<content>(?s:.*?))^(?P=fence)$"
COMMAND = r"^\$ torchcase (?P<command>.*)\n(?P<shown>(?:(?!\$ |```).*\n)*)"


def as_if_installed(release, python):
    base = store.CachedEnvironment(Version(release), "uv").base
    (base / "bin").mkdir(parents=True)
    (base / "bin/python").write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} "$@"\n')
    (base / "bin/python").chmod(0o755)
    store.mark_ready(base)


def follow(page, project):
    """Save the page's files and run its commands, in order. Return the commands' exit codes."""
    statuses = []
    for step in re.finditer(f"{FILE}|{COMMAND}", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE):
        if step["path"]:
            project.write(step["path"], step["content"])
            continue
        done = project.torchcase(*shlex.split(step["command"]))
        pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.\n?", step["shown"])))
        assert re.search(pattern, done.output, re.DOTALL), done.output
        statuses.append(done.status)
    return statuses


def test_a_first_run(project):
    assert follow("first-run.md", project) == [0, 0, 1, 0, 0]


@pytest.mark.releases
def test_from_a_report_to_a_case(project, release_python, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHCASE_CACHE_DIR", str(tmp_path / "cache"))
    page = (DOCS / "walkthrough.md").read_text(encoding="utf-8")
    for release in set(re.findall(r"--torch (\d[\d.]+)", page)):
        is_own = version("torch").startswith(release)
        as_if_installed(release, sys.executable if is_own else release_python(release))
    assert follow("walkthrough.md", project) == [0, 1, 0, 0, 0, 0]


def test_from_a_librarys_tests_to_a_blessed_bug(project):
    assert follow("own-tests.md", project) == [1, 0, 0]


def test_from_a_red_cell_to_its_cause(project):
    assert follow("causes.md", project) == [0, 0, 0]
