"""A small library in git, broken on trunk and then by a change, with real runs of each commit."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from case_project import CaseProject
from report_builders import Rendered

LIBRARY = """
import torch

def scale(x):
    return x * ({scale} if torch.compiler.is_compiling() else 2)

def shift(x):
    return x + ({shift} if torch.compiler.is_compiling() else 1)
"""
HEADER = """
# /// script
# [tool.torchcase]
# modes = {modes}
# devices = ["cpu"]
# ///
import torch
"""
CASE = HEADER + "from tinylib import {name} as model\nargs = (torch.ones({size}),)\n"
# Fails once each time that the file `outage` is put there.
FETCH = """
import os

def model():
    if os.path.exists("outage"):
        os.remove("outage")
        raise ConnectionError("no route")
    return torch.ones(1)
"""
UNIT_TESTS = """
import pathlib

def test_readme():
    assert pathlib.Path("README").exists()

def test_licence(tmp_path):
    assert pathlib.Path("LICENSE").exists(), f"nothing for {object()} to copy to {tmp_path}"
"""


class Project(CaseProject):
    def call(self, *command, codes=(0,)):
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert done.returncode in codes, done.stdout + done.stderr
        return done

    def commit_and_test(self, name, *options, **constants):
        self.write("tinylib.py", LIBRARY.format(**constants))
        # As in a fresh checkout. Python would miss an edit of the same size in the same second.
        shutil.rmtree(self.root / "__pycache__", ignore_errors=True)
        self.call("git", "add", ".")
        self.call("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", name)
        assert self.run(*options, "--out", f"out/{name}").status in (0, 1)
        unit_tests = ("pytest", "test_files.py", f"--junitxml=out/{name}/unit.xml")
        self.call(sys.executable, "-m", *unit_tests, codes=(0, 1))
        return self.call("git", "rev-parse", "HEAD").stdout.strip()

    def report(self, *arguments, code):
        done = self.torchcase("report", *arguments)
        assert done.status == code, done.output
        return done.output


@pytest.fixture(scope="module", autouse=True)
def _outside_any_ci_job():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT", "TORCHCASE_")) and name != "TORCHCASE_CACHE_DIR":
                patch.delenv(name)
        yield


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tiny lib"))
    project.call("git", "init", "-q")
    for name in ("README", "LICENSE", "pyproject.toml"):
        project.write(name, "")
    project.write(".gitignore", "out/\noutage\n__pycache__/\n")
    project.write("test_files.py", UNIT_TESTS)
    project.write("cases/scale.py", CASE.format(name="scale", size=3, modes=["compile.eager"]))
    for size in (1, 2):
        modes = ["compile.eager", "compile.aot_eager"]
        project.write(f"cases/shift{size}.py", CASE.format(name="shift", size=size, modes=modes))
    project.write("cases/fetch.py", HEADER.format(modes=["eager"]) + FETCH)
    project.commit_and_test("green", scale=2, shift=1)
    (project.root / "LICENSE").unlink()
    project.trunk = project.commit_and_test("trunk", scale=2, shift=1.5)
    project.write("outage", "")
    project.head = project.commit_and_test("head", "--retries", "1", scale=3, shift=1.5)
    return project


def test_a_healthy_commit_has_no_failures(project):
    assert project.comment_colour("out/green") == "green"
    assert project.report("out/green", code=0).splitlines()[0] == project.comment("out/green").splitlines()[0]
    assert json.loads(project.report("out/green", "--format", "json", code=0))["failures"] == []


def test_exactly_the_changes_failure_is_new(project):
    found = json.loads(project.report("out/head", "--base", "out/trunk", "--format", "json", code=1))
    assert [(failure["class"], failure["test"]) for failure in found["failures"]] == [
        ("new", "cases/scale.py::compile.eager-cpu"),
        ("flaky", "cases/fetch.py::eager-cpu"),
        ("broken_trunk", "cases/shift1.py::compile.aot_eager-cpu"),
        ("broken_trunk", "cases/shift1.py::compile.eager-cpu"),
        ("broken_trunk", "cases/shift2.py::compile.aot_eager-cpu"),
        ("broken_trunk", "cases/shift2.py::compile.eager-cpu"),
        ("broken_trunk", "test_files::test_licence"),
    ]
    assert (found["commit"], found["baseline_commit"]) == (project.head, project.trunk)


def test_the_comment_leads_with_the_verdict_and_the_cause(project):
    lines = Rendered(project.report("out/head", "--base", "out/trunk", code=1)).text.splitlines()
    assert lines[0] == "❌ 1 New Failure, 6 Unrelated Failures"
    assert any("eager 2.0, compiled 3.0" in line for line in lines[:10])


def test_files_of_two_commits_are_refused(project):
    assert "cannot mix different commits" in project.report("out/head", "out/trunk", code=4)
