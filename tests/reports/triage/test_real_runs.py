"""A small library in git, broken on trunk and then by a change, with real runs of each commit."""

import json
import os
import subprocess
import sys

import pytest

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


class Project:
    def __init__(self, root):
        self.root = root
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(("GIT", "TORCHCASE_"))}
        self.call("git", "init", "-q")

    def call(self, *command, codes=(0,)):
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True, text=True)
        assert done.returncode in codes, done.stdout + done.stderr
        return done

    def write(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text)

    def commit_and_test(self, name, *options, **constants):
        self.write("tinylib.py", LIBRARY.format(**constants))
        self.call("git", "add", ".")
        self.call("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", name)
        python = (sys.executable, "-B", "-m")
        self.call(*python, "torchcase", "run", *options, "--out", f"out/{name}", codes=(0, 1))
        self.call(*python, "pytest", "test_files.py", f"--junitxml=out/{name}/unit.xml", codes=(0, 1))
        return self.call("git", "rev-parse", "HEAD").stdout.strip()

    def report(self, *arguments, code):
        return self.call(sys.executable, "-m", "torchcase", "report", *arguments, codes=(code,))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tiny lib"))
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
    assert (project.root / "out/green/comment.md").read_text().startswith("## ✅ No Failures")
    assert project.report("out/green", code=0).stdout.startswith("## ✅ No Failures")


def test_exactly_the_changes_failure_is_new(project):
    found = json.loads(project.report("out/head", "--base", "out/trunk", "--format", "json", code=1).stdout)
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
    lines = Rendered(project.report("out/head", "--base", "out/trunk", code=1).stdout).text.splitlines()
    assert lines[0] == "❌ 1 New Failure, 6 Unrelated Failures"
    assert any("eager 2.0, compiled 3.0" in line for line in lines[:10])


def test_files_of_two_commits_are_refused(project):
    assert "cannot mix different commits" in project.report("out/head", "out/trunk", code=4).stderr
