"""`torchcase shrink` on a real bug of torch 2.13.0: Dynamo reads `torch.Tensor(size)` as data."""

import os
import signal

import psutil
import pytest

LIBRARY = """
import torch

def noise_for(values):
    return torch.Tensor(values.size()).fill_(1)

class Sampler(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mean = torch.nn.Linear(width, width)

    def forward(self, x):
        mean = self.mean(x).relu()
        return mean, noise_for(mean)
"""
TEST = """
import pytest, torch, samplers

@pytest.fixture
def batch():
    return torch.randn(3, 4)

def test_sampling(batch):
    torch.compile(samplers.Sampler(4), backend="eager")(batch)
"""
BUGGY = "import samplers\nmodel = samplers.Sampler(4)\nargs = (torch.randn(3, 4),)\n"
# Each run says in the log which file it is.
KEEPS_A_LOG = """
def announce():
    log = open({log!r}, "a")
    print(__file__, file=log, flush=True)
    return 1

FILLING = announce()

def noise_for(values):
    return torch.Tensor(values.size()).fill_(FILLING)

torch.compile(noise_for, backend="eager")(torch.ones(3, 4))
"""
CELL = "cases/noise.py::compile.eager-cpu"


@pytest.fixture
def buggy(project):
    project.write("samplers.py", LIBRARY)
    project.add("noise", BUGGY, 'issue = "pytorch/pytorch#196467"', modes=("eager", "compile.eager"))
    return project


def test_a_test_becomes_a_declared_case_without_its_library(buggy):
    buggy.write("test_it.py", TEST)
    done = buggy.spawn(
        "torchcase", "shrink", "test_it.py::test_sampling::as_written-cpu", "-o", "cases/small.py"
    )
    assert done.status == 0, done.output
    assert "4 lines of code" in done.output
    assert "needs only torch" in done.output
    assert "script = true" not in (buggy.root / "cases/small.py").read_text()
    (buggy.root / "samplers.py").unlink()
    run = buggy.run("cases/small.py", "--device", "cpu")
    assert run.cell("small").verdict == "pass"
    assert [(one.check, one.stage) for one in run.cell("small", "compile.eager").findings] == [
        ("shape", "dynamo")
    ]


def test_ctrl_c_writes_the_best_so_far_and_leaves_no_process(buggy):
    def interruptible():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    process = buggy.start(
        "torchcase", "shrink", CELL, "-o", "cases/small.py", "-n", "1", preexec_fn=interruptible
    )
    next(line for line in process.stdout if "the smallest has" in line)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 2
    assert "stopped by the interrupt" in output
    assert "Traceback" not in output
    alive = psutil.wait_procs(children, timeout=10)[1]
    assert [one for one in alive if one.status() != psutil.STATUS_ZOMBIE] == []
    cell = buggy.run("cases/small.py", "--device", "cpu").cell("small", "compile.eager")
    assert (cell.title, cell.issues, cell.verdict) == ("A test case.", ("pytorch/pytorch#196467",), "fail")


def test_no_draft_reaches_a_log_and_the_best_survives_a_killed_pool(project):
    log = project.write("log.txt", "")
    case = project.add("logs", KEEPS_A_LOG.format(log=str(log)), "script = true", ["as_written"])
    out = project.write("cases/small.py", "replaced")
    cell = "cases/logs.py::as_written-cpu"
    process = project.start("torchcase", "shrink", cell, "-o", out, "--force", "-n", "1")
    next(line for line in process.stdout if "the smallest has" in line)
    # Already, so that a kill of the command itself would lose nothing either.
    assert "torch.Tensor(" in out.read_text()
    (pool,) = (one for one in psutil.Process(process.pid).children() if "spawn_main" in str(one.cmdline()))
    pool.kill()
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 2 and "Traceback" not in output, output
    assert set(log.read_text().splitlines()) == {str(case)}
    assert str(log) not in out.read_text()
    run = project.run(out, "--device", "cpu")
    assert [one.check for cell in run.results.cells for one in cell.findings] == ["shape"]


def test_it_refuses_a_system_that_cannot_confine(buggy):
    buggy.write(
        "site/sitecustomize.py", "import sys\nif 'confine' in sys.orig_argv:\n    sys.platform = 'darwin'"
    )
    variables = {**os.environ, "PYTHONPATH": str(buggy.root / "site")}
    done = buggy.spawn("torchcase", "shrink", CELL, "-o", "small.py", env=variables)
    assert done.status == 4 and "add --unconfined" in done.output
    assert not (buggy.root / "small.py").exists()


@pytest.mark.parametrize(
    ("cell", "out", "reason"),
    [
        (CELL, "cases/noise.py", "that is the program to shrink"),
        (CELL, "samplers.py", "add --force"),
        (CELL, "samplers.py/small.py", "cannot write in"),
        (CELL, "small.txt", "ends in .py"),
        ("cases/noise.py::eager-cpu", "small.py", "its verdict is pass"),
        ("cases/expects.py::eager-cpu", "small.py", "fails only by what the case itself expects"),
        ("cases/verdict.py::eager-cpu", "small.py", "fails only by what the case itself expects"),
        ("cases/once.py::eager-cpu", "small.py", "is unsteady"),
    ],
)
def test_refusals(buggy, cell, out, reason):
    buggy.add("expects", header="expect = { output = [1, 1, 1] }")
    buggy.add("verdict", "if torch.ones(1) != 2:\n    raise ValueError('wrong')", "script = true")
    buggy.add(
        "once",
        "import os\ndef model():\n    if not os.path.exists('ran'):\n        os.mkdir('ran')\n        1 / 0",
    )
    before = (buggy.root / "cases/noise.py").read_text()
    done = buggy.spawn("torchcase", "shrink", cell, "-o", out)
    assert done.status == 4
    assert reason in done.output
    assert (buggy.root / "cases/noise.py").read_text() == before
    assert not list(buggy.root.glob("small.*"))
