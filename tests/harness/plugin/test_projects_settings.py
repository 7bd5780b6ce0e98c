"""A project's own pytest settings, and a machine's faults, neither hide cells nor are blamed on them."""

import json
import os
import resource

import pytest

from torchcase.cli import main

DROPPING = "def pytest_collection_modifyitems(items):\n    items[:] = [item for item in items if 'compile' not in item.name]"
COMPILED = "cases/a.py::compile.eager-cpu"


@pytest.fixture
def two_cases(project):
    project.add("a", header="devices = ['cpu']", modes=["compile.eager"])
    project.add("b", header="devices = ['cpu']\ntags = ['slow']")
    return project


def comment(project):
    return (project.root / "torchcase-results/comment.md").read_text()


@pytest.mark.parametrize(
    ("conftest", "arguments", "missing"),
    [
        (DROPPING, [], [COMPILED]),
        (DROPPING, ["-n", "2"], [COMPILED]),
        (DROPPING, ["-k", "compile"], [COMPILED]),
        (DROPPING, ["--lf"], [COMPILED]),
        ("collect_ignore = ['cases/a.py']", [], ["cases/a.py::eager-cpu", COMPILED]),
    ],
)
def test_cells_that_a_conftest_removes_make_the_run_incomplete(two_cases, conftest, arguments, missing):
    two_cases.write("conftest.py", conftest)
    run = two_cases.spawn("torchcase", "run", *arguments)
    assert (run.status, [cell.id for cell in run.results.not_run]) == (2, missing)
    assert "did not run: conftest.py removed cells" in run.output and "-- --noconftest" in run.output
    assert "❌ 1 Incomplete Run" in comment(two_cases)


@pytest.mark.parametrize(
    "arguments",
    [["-k", "not compile"], ["-m=slow"], ["cases/b.py"], ["--", "--ignore", "cases/a.py"], ["--", "--deselect=cases/a.py"]],
)  # fmt: skip
def test_what_the_command_itself_leaves_out_is_not_missing(two_cases, arguments):
    two_cases.write("conftest.py", DROPPING)
    run = two_cases.spawn("torchcase", "run", *arguments)
    assert (run.status, run.results.not_run, run.results.deselected) == (0, (), ())


@pytest.mark.parametrize(
    ("options", "count"), [("-m slow", 2), ("--ignore cases/a.py", 2), ("--torchcase-mode eager", 1)]
)
def test_cells_that_addopts_deselects_are_counted_in_every_report(two_cases, capsys, options, count):
    two_cases.write("pyproject.toml", f"[tool.pytest.ini_options]\naddopts = '{options}'")
    run = two_cases.run()
    assert (run.status, len(run.results.deselected), run.results.deselected_by) == (0, count, options)
    assert f"deselected by the project's pytest options: {options}" in run.output
    page = (two_cases.root / "torchcase-results/report.html").read_text()
    assert all(f"{count} more deselected" in text for text in (comment(two_cases), page))
    main(["report", str(two_cases.root / "torchcase-results/results.json"), "--format", "json"])
    assert json.loads(capsys.readouterr().out)["deselected"] == {options: count}


def test_addopts_that_only_list_are_no_pass(two_cases):
    two_cases.write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--collect-only'")
    run = two_cases.run()
    assert run.status == 5 and "addopts" in run.output


def test_warnings_as_errors_and_a_coverage_gate(project):
    settings = "filterwarnings = ['error']\naddopts = '--cov=library --cov-fail-under=90'"
    project.write("pyproject.toml", f"[tool.pytest.ini_options]\n{settings}")
    project.write("library/__init__.py", "unused = 1")
    project.add("a", header="expect.output = [2, 2, 2]")
    run = project.spawn("torchcase", "run", "--device", "cpu")
    assert (run.status, run.cell("a").verdict) == (1, "pass") and "Traceback" not in run.output
    assert "a pytest plugin failed the run" in run.output and "coverage of 90% not reached" in run.output
    assert project.spawn("torchcase", "run", "--device", "cpu", "--", "--no-cov").status == 0


def test_a_full_disk_is_the_machines_fault(project, monkeypatch):
    project.add("large", "model = lambda: torch.arange(2.0**20)")
    project.add("saves", "def model():\n    open('out', 'wb').write(bytes(2**22))")
    project.add("small")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))  # noqa: E731
    run = project.spawn("torchcase", "run", "--device", "cpu", preexec_fn=limit)
    assert [(cell.verdict, cell.broken_environment) for cell in run.results.cells] == [
        ("error", True),
        ("error", True),
        ("pass", False),
    ]
    assert "cannot write its files: File too large. Make room in" in run.cell("large").reason
    monkeypatch.chdir(project.root)
    assert main(["bless"]) == 1


def test_inductor_works_with_a_space_in_the_caches_path(project):
    project.add("a", modes=["compile.inductor"])
    variables = {**os.environ, "TORCHCASE_CACHE_DIR": str(project.root / "it's my cache")}
    # In an empty cache, trying out each kind of vector instruction takes longer than the kernel.
    variables["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
    run = project.spawn("torchcase", "run", "--device", "cpu", env=variables)
    assert run.status == 0 and list((project.root / "it's my cache").rglob("*.so")), run.output


def test_a_device_that_is_lost_during_the_run_fails_it(project):
    project.write(
        "site/sitecustomize.py",
        "import os, torch._lazy.ts_backend as backend\nreal = backend.init\n"
        "def init():\n    assert not os.path.exists('lost'), 'it fell off the bus'\n    real()\nbackend.init = init",
    )
    project.add("a", "open('lost', 'w').close()\nmodel, args = torch.neg, (torch.ones(1),)")
    project.add("b")
    run = project.spawn(
        "torchcase", "run", "--device", "lazy", env={**os.environ, "PYTHONPATH": str(project.root / "site")}
    )
    lost = run.cell("b", device="lazy")
    assert run.status == 1 and lost.broken_environment and "it fell off the bus" in lost.reason
