"""What releases 940edff and ad88983 offered to programs. None of it may ever be removed or changed."""

import json
import re
import subprocess
import sys
from importlib.resources import files

import pytest
import yaml

from checkout import REPOSITORY
from torchcase.cli import main

SHARED_WITH_PYTEST = (
    "--mode --device --python --require --label --out --retries --fresh --shard --durations-from "
    "--ciflow --no-default-ciflow"
)
FLAGS = {
    "run": f"{SHARED_WITH_PYTEST} --torch --provider -v --verbose "
    "-k -m -n -x --junitxml --maxfail --tx --lf --ff --collect-only",
    "report": "--base --history --format --post --dry-run",
    "new": "--from --pick --force",
    "bless": "--diff",
    "list": "",
    "debug": "--python --torch --provider --logs",
    "repro": "-o --out --check --python --torch --results --provider",
    "envs": "--all",
    "doctor": "--python",
    "init": "--source --branch",
    "bot": "--dry-run --results",
}
FLAGS_SINCE_AD88983 = {
    "run": "--tests --target --watch",
    "debug": "--target --rank",
    "repro": "--format",
    "locate": "--check --target --python --torch --provider",
    "shrink": "-o --out --time-limit -n --check --target --python --torch --provider",
}
CHECKS = (
    "values dtype shape strides device type autograd gradients aliasing inputs state observe raises stdout "
    "globals frozen names ties source crash timeout memory expect graphs"
)
MODES = (
    "eager compile.eager compile.aot_eager compile.aot_eager_decomp_partition compile.inductor "
    "compile.my-own.backend export.dynamo export.strict export.strict.unflatten export.strict.saveload "
    "export.strict.aoti export.nonstrict export.nonstrict.unflatten export.nonstrict.saveload "
    "export.nonstrict.aoti"
)
HEADER_DEFAULTS = """
tags = ["quick"]
devices = ["cpu"]
compile = { fullgraph = true }
grad = false
config = { dynamo.verbose = true, functorch.debug_assert = false, inductor.debug = false }
env = { NAME = 1 }
min_graphs = 0
max_graphs = 2
max_graph_breaks = 0
tolerance = { rtol = 0.1, atol = 0.1 }
timeout = 60
memory = "8GiB"
skip = [{ mode = "export.*", device = "cuda", torch = "<2.2", package = "numpy<1", reason = "why" }]
ignore = [{ check = "strides", reason = "why" }]
"""
SETTINGS = f"""
[tool.torchcase]
paths = ["cases"]
provider = "conda"
wheels = "cpu"
modes = ["eager"]
{HEADER_DEFAULTS}
ciflow.default = {{ tags = ["quick"], modes = ["eager"], devices = ["cpu"], torch = [] }}
unstable = {{ jobs = ["nightly"], tests = ["cases/races/*"] }}
report = {{ template = "comment.md", links = {{ Help = "https://example.invalid/help" }} }}

[tool.torchcase.bot]
mention = "@acme"
login = "acme[bot]"
quiet = true
workflows = ["torchcase.yml"]
history = 2
author_labels = ["topic: *"]
runners = {{ cpu = ["self-hosted", "big"] }}
links = [{{ title = "D{{match}}", url = "https://example.invalid/{{number}}", find = "D(.+)" }}]
merge.enabled = true
merge.method = "rebase"
merge.dispatch = ["docs.yml"]
merge.rules = [{{ name = "all", patterns = ["**"], approvers = ["ada"], checks = ["lint"] }}]
"""
BLOCKS = "links sevs headline summary blocking gaps unrelated grid notes footer"
VARIABLES = "headline totals status counts commit compared baseline_commit details_url links"
ACTION_INPUTS = {
    "torchcase-install": {"source", "torch", "device", "python-version"},
    "torchcase-run": {"job", "artifact", "flows", "torch", "device", "arguments"},
}


def options_in(help_text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", help_text))


@pytest.mark.parametrize(("command", "flags"), [*FLAGS.items(), *FLAGS_SINCE_AD88983.items()])
@pytest.mark.parametrize("ask", ["-h", "--help"])
def test_commands_and_flags(command, flags, ask, capsys):
    assert main([command, ask]) == 0
    assert set(flags.split()) <= options_in(capsys.readouterr().out)


def test_pytest_options():
    shown = subprocess.check_output([sys.executable, "-m", "pytest", "--help"], text=True)
    assert {flag.replace("--", "--torchcase-") for flag in SHARED_WITH_PYTEST.split()} <= options_in(shown)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--version", 0),
        ("--help", 0),
        ("", 4),
        ("rnu", 4),
        ("run --no-such-flag", 4),
        ("run --collect", 4),
        ("run --retries many", 4),
        ("run --collect-only", 0),
        ("run --mode=eager cases/good.py --device cpu cases/bad.py --collect-only", 0),
        ("run --collect-only -k=good", 0),
        ("run --collect-only -kgood -n=0", 0),
        ("run --collect-only -k nothing", 5),
        ("run --collect-only -- -k nothing", 5),
        ("run --device cpu cases/good.py", 0),
        ("run --device cpu", 1),
        ("list", 0),
        ("list empty", 5),
        ("list absent", 4),
        ("new cases/fresh.py", 0),
        ("new cases/good.py", 4),
        ("new --force cases/good.py", 0),
        ("bless", 4),
        ("bless red.json --diff", 0),
        ("bless error.json", 1),
        ("report green.json", 0),
        ("report red.json --format json", 1),
        ("report red.json --base=red.json --history green.json --format html", 0),
        ("report", 4),
        ("report green.json --format pdf", 4),
        ("debug cases/good.py::eager-cpu --python a --torch 2.6.0", 4),
        ("repro cases/good.py::eager-cpu --results red.json --torch 2.6.0", 4),
        ("envs", 0),
        ("envs list", 0),
        ("envs remove --all", 0),
        ("envs remove", 4),
        ("bot summarize --results red.json --dry-run", 0),
        ("bot dance", 4),
    ],
)
def test_exit_codes(project, monkeypatch, arguments, status):
    project.add("good")
    project.add("bad", header="expect.output = 0")
    project.write("empty/notes.txt", "")
    cell = {"case": "cases/bad.py", "mode": "eager", "device": "cpu", "torch": "2.13.0"}
    findings = [{"check": "expect", "message": "output, call 1: expected 0"}]
    for name, outcome in {
        "green": {"verdict": "pass"},
        "red": {"verdict": "fail", "findings": findings},
        "error": {"verdict": "error", "reason": "no compiler"},
    }.items():
        project.write(f"{name}.json", json.dumps({"format": 1, "cells": [cell | outcome]}))
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("TORCHCASE_CACHE_DIR", str(project.root / "cache"))
    assert main(arguments.split()) == status


def test_header_keys_modes_and_checks(project):
    known = ", ".join(f'{{ check = "{check}", match = "text" }}' for check in CHECKS.split())
    expect = 'expect = { output = 1, stdout = "a", raises = "KeyError", observe.total = 1 }'
    header = f'issue = ["a/b#1"]\n{HEADER_DEFAULTS}\n{expect}\nknown = [{known}]'
    project.add("a", header=header, modes=MODES.split(), dependencies=["numpy"])
    project.add("b", header='issue = "a/b#1"\nexpect.outputs = [1]')
    listed = project.run("--collect-only", "--device", "cpu").output.splitlines()
    assert [line for line in listed if "a.py::" in line] == [f"cases/a.py::{m}-cpu" for m in MODES.split()]
    assert project.spawn("torchcase", "list").status == 0


def test_settings_variables_and_template_names(project, monkeypatch):
    project.write("pyproject.toml", SETTINGS)
    project.write("cases/a.py", "import os\ndef model():\n    print(os.environ['NAME'])")
    values = " ".join(f"{{{{ {name} | string | clip(9) | code }}}}" for name in VARIABLES.split())
    blocks = "".join(f"{{% block {name} %}}[{name} block]{{% endblock %}}" for name in BLOCKS.split()[:-1])
    project.write(
        "comment.md",
        f'{{% extends "torchcase/comment.md" %}}{blocks}{{% block footer %}}[footer block] {values} '
        '{{ "title" | link("https://example.invalid/") }}{% endblock %}',
    )
    for name, value in {"COMMIT": "c" * 40, "BASE_COMMIT": "b" * 40, "JOB": "cases (cpu)"}.items():
        monkeypatch.setenv(f"TORCHCASE_{name}", value)
    run = project.run("--ciflow", "default", "--label", "mine")
    assert run.status == 0, run.output
    written = json.loads((project.root / "torchcase-results/results.json").read_text())
    assert (written["commit"], written["base_commit"], written["job"]) == ("c" * 40, "b" * 40, "cases (cpu)")
    assert [(cell["label"], cell["output"]) for cell in written["cells"]] == [("mine", "1")]
    comment = (project.root / "torchcase-results/comment.md").read_text()
    assert re.findall(r"\[(\w+) block\]", comment) == BLOCKS.split()


def test_the_bot_reads_the_settings(project, monkeypatch, capsys):
    project.write("pyproject.toml", SETTINGS)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.root))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "push")
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(project.write("event.json", "{}")))
    assert main(["bot", "plan", "--dry-run"]) == 0
    assert "self-hosted" in capsys.readouterr().out


@pytest.mark.parametrize("action", ACTION_INPUTS)
def test_action_inputs(action):
    inputs = yaml.safe_load((REPOSITORY / ".github/actions" / action / "action.yml").read_text())["inputs"]
    assert ACTION_INPUTS[action] <= inputs.keys()
    assert {name for name, spec in inputs.items() if spec.get("required")} <= {"job", "artifact"}


def test_files_that_users_find_by_their_path():
    """The install action in users' repositories reads the first; the docs name the second."""
    assert "PyGithub==" in files("torchcase_reports.bot").joinpath("requirements.txt").read_text()
    assert json.loads(files("torchcase_reports").joinpath("results.schema.json").read_text())["$defs"]
