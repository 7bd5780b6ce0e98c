"""Executes a workflow's jobs as a runner would: shell steps for real, GitHub's own actions by stand-ins."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from reports.bot.github_world import zipped
from reports.bot.workflow_syntax import evaluate, expand, load


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    )
    return done.stdout.strip()


@dataclass
class Outcome:
    failed: bool = False
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)
    restored: str = ""


class Runner:
    """`pythons` maps the install action's `torch` input to the virtual environment that it installs into."""

    def __init__(self, folder, origin, pythons):
        self._folder, self._origin, self._pythons = folder, origin, pythons
        self._installed = set()
        self.cache = {}

    def run(self, workflow, job, github, environment=(), **contexts):
        """None if the job's `if` skips it."""
        definition = load(self._origin / ".github/workflows" / workflow)["jobs"][job]
        home = Path(tempfile.mkdtemp(dir=self._folder))
        self._workspace, self._temp, self._outcome = home / "work space", home / "temp", Outcome()
        self._workspace.mkdir()
        self._temp.mkdir()
        context = {
            "github": github,
            "runner": {"temp": str(self._temp), "os": "Linux"},
            "steps": {},
            **contexts,
        }
        if not evaluate(definition.get("if", "'yes'"), context):
            return None
        (home / "event.json").write_text(json.dumps(github["event"]))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "PYTEST_", "COV"))}
        self._environment = inherited | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": github["event_name"],
            "GITHUB_EVENT_PATH": str(home / "event.json"),
            "GITHUB_WORKSPACE": str(self._workspace),
            "GITHUB_ENV": str(home / "env"),
            "UV_OFFLINE": "1",
            # Most of what pip installs is never imported.
            "PIP_COMPILE": "0",
            "RUNNER_TEMP": str(self._temp),
            **dict(environment),
        }
        self._outcome.failed = self._steps(definition["steps"], context)
        self._outcome.outputs = {k: expand(v, context) for k, v in definition.get("outputs", {}).items()}
        return self._outcome

    def _steps(self, steps, context):
        failed = False
        for step in steps:
            condition = step.get("if", "success()")
            asks_status = re.search(r"(always|success|cancelled)\(", condition)
            if (asks_status or not failed) and evaluate(condition, context, failed):
                inputs = {name: expand(value, context) for name, value in step.get("with", {}).items()}
                step_failed, outputs = (
                    self._use(step, inputs, context) if "uses" in step else self._shell(step, context)
                )
                outcome = "failure" if step_failed else "success"
                context["steps"][step.get("id")] = {"outputs": outputs, "outcome": outcome}
                failed |= step_failed
        return failed

    def _shell(self, step, context):
        assert "${{" not in step["run"], "an expression in a script would be run as code"
        if step["name"] == "Make a new environment":
            # `pythons` stand in for it. test_install.py runs this step.
            return False, {}
        if step["name"].startswith("Install"):
            # Installing once for all jobs keeps the test short.
            if step["name"] in self._installed:
                return False, {}
            self._installed.add(step["name"])
        output, summary = self._temp / "output", self._temp / "summary"
        output.write_text("")
        summary.write_text("")
        own = {name: expand(value, context) for name, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self._workspace,
            env=self._environment | own | {"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(summary)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        self._outcome.log += done.stdout
        self._outcome.summary += summary.read_text()
        return done.returncode != 0, dict(line.split("=", 1) for line in output.read_text().splitlines())

    def _use(self, step, inputs, context):
        if step["uses"].startswith("./"):
            action = load(self._workspace / step["uses"] / "action.yml")
            assert inputs.keys() <= action["inputs"].keys()
            defaults = {name: spec["default"] for name, spec in action["inputs"].items() if "default" in spec}
            inner = {"github": context["github"], "runner": context["runner"], "inputs": defaults | inputs}
            return self._steps(action["runs"]["steps"], inner | {"steps": {}}), {}
        name = re.sub(r"\W", "_", step["uses"].partition("@")[0].removeprefix("actions/"))
        return False, getattr(self, f"_{name}")(inputs, context) or {}

    def _checkout(self, inputs, context):
        assert inputs["persist-credentials"] == "false"
        commit = inputs.get("ref") or context["github"]["sha"]
        git(self._workspace, "init", "--quiet")
        git(self._workspace, "fetch", "--depth=1", self._origin.as_uri(), commit)
        git(self._workspace, "checkout", "FETCH_HEAD")

    def _setup_python(self, _inputs, context):
        programs = self._pythons[context["inputs"]["torch"]] / "bin"
        self._environment["PATH"] = f"{programs}{os.pathsep}{self._environment['PATH']}"

    def _cache_restore(self, inputs, _context):
        if key := next((key for key in reversed(self.cache) if key.startswith(inputs["restore-keys"])), None):
            shutil.copytree(self.cache[key], inputs["path"])
            self._outcome.restored = key
        return {"cache-primary-key": inputs["key"]}

    def _cache_save(self, inputs, _context):
        assert "," not in inputs["key"] and inputs["key"] not in self.cache
        if Path(inputs["path"]).is_dir():
            self.cache[inputs["key"]] = inputs["path"]

    def _upload_artifact(self, inputs, _context):
        folder = Path(inputs["path"])
        files = {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}
        if files:
            self._outcome.artifacts[inputs["name"]] = zipped(files)
