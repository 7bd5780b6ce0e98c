"""Plain pytest, selection, verdicts in real runs, shards and remote workers."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from defusedxml import ElementTree

from case_project import CaseProject

OUT = "--torchcase-out=torchcase-results"
WRONG = "expect.output = [0, 0, 0]"
NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def mixed(module_project):
    project = module_project
    project.write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--strict-markers'")
    project.write(
        "no_torch.py", "import sys\ndef pytest_unconfigure():\n    assert 'torch' not in sys.modules"
    )
    project.add("a_fails", header=f'tags = ["quick"]\n{WRONG}')
    project.add("b_known", header=f'{WRONG}\nknown = [{{ check = "expect", match = "got 2.0" }}]')
    project.add("c_fixed", header='known = [{ check = "expect", match = "got" }]')
    project.add("d_differently", header=f'{WRONG}\nknown = [{{ check = "expect", match = "got 7" }}]')
    project.add("e_skipped", header='skip = [{ torch = ">=2", reason = "because" }]')
    project.add("test_named_like_a_test", header='tags = ["quick"]')
    project.write("cases/helper.py", "raise SystemExit('a file without a header is no case here')")
    return project


def collected(project, *arguments):
    lines = project.run("--collect-only", *arguments).output.splitlines()
    return [line.removeprefix("cases/") for line in lines if "::" in line]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_plain_pytest_reports_each_verdict(mixed, workers):
    options = ("--junitxml=junit.xml", "-n", workers, "-p", "no_torch")
    run = mixed.spawn("pytest", "cases/", OUT, *options, env=NO_GPU)
    on_cpu = [cell.verdict for cell in run.results.cells if cell.device == "cpu"]
    assert on_cpu == ["fail", "known", "fixed", "fail", "skipped", "pass"]
    assert run.status == 1 and "3 failed, 1 passed, 7 skipped, 1 xfailed" in run.output
    assert "5 cells unsupported: no cuda device is available" in run.output
    assert "AssertionError" not in run.output
    suite = ElementTree.parse(mixed.root / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("12", "3")


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["cases/test_named_like_a_test.py"], {"test_named_like_a_test"}),
        (["cases/b_known.py::eager-cpu"], {"b_known"}),
        (["-k", "fixed and cpu"], {"c_fixed"}),
        (["-m", "quick"], {"a_fails", "test_named_like_a_test"}),
    ],
)
def test_pytest_selects_cells(mixed, arguments, names):
    run = mixed.pytest(OUT, *arguments)
    assert {Path(cell.case).stem for cell in run.results.cells} == names


def test_stopping_early_and_rerunning_the_failures(mixed):
    stopped = mixed.pytest(OUT, "-x", "--cache-clear")
    assert (len(stopped.results.cells), len(stopped.results.not_run)) == (1, 11)
    by_variable = mixed.spawn("pytest", OUT, env={**os.environ, "CONTINUE_THROUGH_ERROR": "0"})
    assert by_variable.verdicts == stopped.verdicts
    assert mixed.pytest(OUT, "--lf").verdicts == {"cases/a_fails.py::eager-cpu": "fail"}


def test_a_project_without_cases_is_left_alone(project):
    project.write("cases/data.py", "raise SystemExit")
    project.write("test_a.py", 'TEXT = """\n# [tool.torchcase]\n"""\ndef test_a():\n    assert TEXT')
    run = project.spawn("pytest", "-q")
    assert run.status == 0 and "1 passed" in run.output and "torchcase" not in run.output


def test_flags_and_labels_select_cells(project):
    project.write(
        "pyproject.toml",
        "[tool.torchcase.ciflow]\ndefault = { tags = ['quick'], modes = ['eager'], devices = ['cpu'] }\n"
        "export = { modes = ['export.*'], devices = ['cpu'] }\nold = { torch = ['2.1.2'] }",
    )
    project.add("a", header="tags = ['quick']", modes=["compile.eager"])
    project.add("b", header="devices = ['cpu']", modes=["export.strict"])
    assert collected(project, "--mode", "export.*") == ["b.py::eager-cpu", "b.py::export.strict-cpu"]
    assert collected(project, "--mode", "export.dynamo", "--device", "lazy") == [
        "a.py::eager-lazy",
        "a.py::export.dynamo-lazy",
    ]
    assert collected(project, "--ciflow", "default") == ["a.py::eager-cpu"]
    assert project.run("--ciflow", "ciflow/default").results.flows == ("default",)
    union = ["a.py::eager-cpu", "b.py::eager-cpu", "b.py::export.strict-cpu"]
    assert collected(project, "--ciflow", "ciflow/export") == union
    assert collected(project, "--ciflow", "export", "--no-default-ciflow") == union[1:]
    assert collected(project, "--ciflow", "old", "--python", sys.executable) == union[:1]


def test_no_selection_hides_an_unreadable_case(project):
    project.add("a", header="tags = ['quick']\nmode = 1")
    for selection in (["-m", "quick"], ["--mode", "export.*"], ["cases/a.py::compile.eager-cpu"]):
        run = project.run(*selection)
        assert run.status == 1 and "Did you mean 'modes'?" in run.output


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    project = CaseProject(tmp_path_factory.mktemp("spread") / "here")
    for index in range(7):
        project.add(f"case{index}", header=WRONG if index == 3 else "")
    return project, project.run()


def test_three_shards_make_one_run(spread):
    project, whole = spread
    recorded = shutil.copy(project.root / "torchcase-results/results.json", project.root / "recorded.json")
    parts = [project.run("--shard", f"{index}/3", "--durations-from", recorded) for index in (1, 2, 3)]
    assert sorted(item for part in parts for item in part.verdicts.items()) == sorted(whole.verdicts.items())
    assert len({part.results.shard.plan for part in parts}) == 1
    narrower = project.run("--shard", "1/3", "--durations-from", recorded, "--device", "cpu")
    assert narrower.results.shard.plan != parts[0].results.shard.plan


def test_socket_workers_in_folders_of_their_own_make_one_run(spread):
    project, whole = spread
    servers, flags = [], []
    try:
        for name in ("one", "two"):
            copy = shutil.copytree(project.root, project.root.with_name(name))
            with socket.create_server(("127.0.0.1", 0)) as probe:
                address = f"127.0.0.1:{probe.getsockname()[1]}"
            command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
            servers.append(subprocess.Popen(command, cwd=copy, stdout=subprocess.PIPE, text=True))
            next(line for line in servers[-1].stdout if "Entering Accept loop" in line)
            flags += ["--tx", f"socket={address}//chdir={copy}"]
        # The workers can only be running their own copies.
        for case in (project.root / "cases").glob("*.py"):
            case.write_text("raise SystemExit")
        remote = project.spawn("torchcase", "run", *flags)
        assert remote.verdicts == whole.verdicts, remote.output
    finally:
        for server in servers:
            server.kill()
            server.communicate()
        shutil.copytree(project.root.with_name("one") / "cases", project.root / "cases", dirs_exist_ok=True)
