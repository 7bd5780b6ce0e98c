"""Runs the commands of docs/walkthrough.md. In what they print there, `...` stands for any text."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from subprocess import PIPE, STDOUT

import pytest
from packaging.version import Version

from checkout import REPOSITORY
from torchcase.interpreters.releases import store

PAGE = (REPOSITORY / "docs/walkthrough.md").read_text(encoding="utf-8")
FROM_A_REPORT, _, TO_A_CAUSE = PAGE.partition("\n## From a red cell to its cause\n")


def as_if_installed(release, python):
    base = store.CachedEnvironment(Version(release), "uv").base
    (base / "bin").mkdir(parents=True)
    (base / "bin/python").write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} "$@"\n')
    (base / "bin/python").chmod(0o755)
    store.mark_ready(base)


def statuses_of(text, project):
    statuses = []
    for command, shown in re.findall(r"^\$ torchcase (.*)\n((?:(?!\$ |```).*\n)*)", text, re.MULTILINE):
        arguments = [sys.executable, "-m", "torchcase", *shlex.split(command)]
        process = subprocess.run(arguments, cwd=project.root, stdout=PIPE, stderr=STDOUT, text=True)
        output = process.stdout
        pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.\n?", shown)))
        assert re.search(pattern, output, re.DOTALL), output
        statuses.append(process.returncode)
    return statuses


@pytest.mark.releases
def test_from_a_report_to_a_case(project, release_python, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHCASE_CACHE_DIR", str(tmp_path / "cache"))
    for release in set(re.findall(r"--torch (\d[\d.]+)", PAGE)):
        is_own = version("torch").startswith(release)
        as_if_installed(release, sys.executable if is_own else release_python(release))
    project.write("report.md", re.search(r"````markdown\n(.*?)````", PAGE, re.DOTALL)[1])
    assert statuses_of(FROM_A_REPORT, project) == [0, 1, 0, 0, 0, 0]


def test_from_a_red_cell_to_its_cause(project):
    project.write("cases/clicks.py", re.search(r"```python\n(.*?)```", TO_A_CAUSE, re.DOTALL)[1])
    assert statuses_of(TO_A_CAUSE, project) == [0, 0, 0]
