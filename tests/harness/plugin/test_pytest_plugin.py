"""Plain pytest, selection, verdicts in real runs, devices, retries and scale."""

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
        "conftest.py", "import sys\ndef pytest_unconfigure():\n    assert 'torch' not in sys.modules"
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
    run = mixed.spawn("pytest", "cases/", OUT, "--junitxml=junit.xml", "-n", workers, env=NO_GPU)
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
    run = mixed.spawn("pytest", OUT, *arguments)
    assert {Path(cell.case).stem for cell in run.results.cells} == names


def test_stopping_early_and_rerunning_the_failures(mixed):
    stopped = mixed.spawn("pytest", OUT, "-x", "--cache-clear")
    assert (len(stopped.results.cells), len(stopped.results.not_run)) == (1, 11)
    by_variable = mixed.spawn("pytest", OUT, env={**os.environ, "CONTINUE_THROUGH_ERROR": "0"})
    assert by_variable.verdicts == stopped.verdicts
    assert mixed.spawn("pytest", OUT, "--lf").verdicts == {"cases/a_fails.py::eager-cpu": "fail"}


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


def test_an_absent_gpu_fails_only_when_required(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.add("a")
    assert project.run("--require", "eager").status == 0
    required = project.run("--require", "cuda")
    assert required.status == 1 and required.cell("a", device="cuda").verdict == "unsupported"
    assert "❌" in (project.root / "torchcase-results/comment.md").read_text()
    assert project.run("--require", "cuda", "--device", "cpu").status == 1


def test_a_case_moves_to_another_device_without_edits(project):
    body = """
        class Net(torch.nn.Linear):
            def forward(self, v):
                return super().forward(v) * self.table + torch.ones(2)
        model, args = Net(2, 2), (torch.ones(1, 2),)
        model.table = torch.full((2,), 3.0)
        observe = lambda: {"where": [t.device.type for t in (model.table, model.weight, model(*args))]}
    """
    project.add(
        "moves",
        body,
        "expect.observe.where = ['lazy', 'lazy', 'lazy']",
        ["compile.eager", "export.nonstrict"],
    )
    project.add("wrong", header=WRONG)
    project.add("prints", "def model():\n    print(torch.ones(1).sum().item())")
    project.add("stays", "model, args = torch.neg, (torch.ones(1, device='cpu'),)")
    run = project.run("--device", "lazy")
    # torch neither compiles nor exports lazy tensors, and that must not look like a pass.
    assert [cell.verdict for cell in run.results.cells if "moves" in cell.case] == [
        "pass",
        *["unsupported"] * 2,
    ]
    assert run.cell("wrong", device="lazy").verdict == "fail"
    assert run.cell("prints", device="lazy").verdict == "pass"
    assert "no tensor reached lazy" in run.cell("stays", device="lazy").reason


def test_every_mode_family_works_under_a_default_device(project):
    """With an index, the CPU takes the path of any other device."""
    body = (
        "model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout())\nargs = (torch.ones(4, 2),)"
    )
    project.add(
        "a", body, "min_graphs = 1", ["compile.aot_eager", "export.strict", "export.nonstrict.saveload"]
    )
    run = project.run("--device", "cpu:0")
    assert list(run.verdicts.values()) == ["pass"] * 4, run.output


def test_retries_keep_every_attempt(project):
    once = "import os\ndef model():\n    if not os.path.exists('tried'):\n        open('tried', 'w')\n        raise OSError('busy')"
    project.add("flaky", once, "min_graphs = 0", modes=["compile.eager"])
    assert project.run("--retries", "2", "--device", "cpu").status == 0
    flaky, compiled = project.results().cells
    assert (flaky.verdict, [attempt.verdict for attempt in flaky.attempts]) == ("flaky", ["fail", "pass"])
    assert compiled.verdict == "pass"
    project.add("flaky", header=WRONG)
    assert len(project.run("--retries", "2").cell("flaky").attempts) == 3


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
