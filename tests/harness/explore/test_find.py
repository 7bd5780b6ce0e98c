"""`torchcase find`, from end to end, on backends with a planted fault."""

import signal

import psutil
import pytest

from waiting import is_gone, wait_until

BACKENDS = """
import torch
from torch._dynamo import register_backend

@register_backend
def finite(graph, examples):
    def run(*inputs):
        return [torch.where(one != one, 0, one) for one in graph(*inputs)]
    return run
"""
TEST = """
import backends, torch

def test_gate():
    def gate(x):
        return x[..., :3].abs()
    torch.compile(gate, backend="finite")(torch.ones(2, 4))
"""
DOUBLES = "import backends\nmodel = lambda x: x.abs() * 2\nargs = (torch.randn(3, 4),)\n"


@pytest.fixture
def planted(project):
    project.write("backends.py", BACKENDS)
    project.add("doubles", DOUBLES, modes=("compile.finite",))
    return project


def interrupted(project, is_ready, *arguments):
    """Searches until `is_ready(line)` holds for a line of its progress, and returns its status and output."""

    def interruptible():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    search = ("find", *arguments, "-o", "found", "-n", "1", "--time-limit", "200")
    process = project.start("torchcase", *search, preexec_fn=interruptible)
    next(line for line in process.stdout if is_ready(line))
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    wait_until(lambda: all(map(is_gone, children)), 20)
    assert "Traceback" not in output
    return process.returncode, output


def test_a_case_that_passes_gives_one_that_fails_and_replaces_no_file(planted):
    # The new case must still find a module that lies beside the original.
    (planted.root / "backends.py").rename(planted.root / "cases/_backends.py")
    planted.add("doubles", DOUBLES.replace("backends", "_backends"), modes=("compile.finite",))
    mine = planted.write("found/doubles_values.py", "# mine")
    status, output = interrupted(planted, lambda line: line.startswith("found "), "cases")
    assert status == 1 and "needs: NaN" in output and "variants of 1 of 1 starting points" in output
    assert mine.read_text() == "# mine"
    cell = planted.run("found/doubles_values_2.py", "--device", "cpu").cell(
        "doubles_values_2", "compile.finite"
    )
    assert [(one.check, one.aspect) for one in cell.findings] == [("values", "nonfinite")]


def test_it_starts_from_a_closure_that_a_test_compiles(planted):
    planted.write("test_it.py", TEST)
    status, _ = interrupted(planted, lambda line: line.startswith("found "), "--tests", "test_it.py")
    run = planted.run("found", "--device", "cpu")
    assert (status, run.cell("test_gate_values", "compile.finite").verdict) == (1, "fail")


def test_a_blessed_case_holds_its_bug_and_a_variant_creates_no_file_in_the_project(planted):
    stray = planted.root / "stray"
    strays = f"""import contextlib, os
if os.getcwd() != {str(planted.root)!r}:
    with contextlib.suppress(OSError):
        os.mkdir({str(stray)!r})
"""
    planted.add("doubles", strays + DOUBLES, modes=("compile.finite",))
    planted.add("held", DOUBLES.replace("randn(3, 4)", "tensor([1, torch.nan])"), modes=("compile.finite",))
    planted.run("cases/held.py", "--device", "cpu")
    assert planted.torchcase("bless").status == 0
    # A busy machine may compare nothing in a short time.
    for limit in ("12", "60"):
        done = planted.torchcase("find", "cases/doubles.py", "-o", "found", "-n", "1", "--time-limit", limit)
        if done.status != 5:
            break
    assert done.status == 0 and "what cases/held.py holds" in done.output, done.output
    assert not (planted.root / "found").exists() and not stray.exists()


def test_a_mode_that_was_never_compared_is_not_green(planted):
    modes = ("--mode", "compile.eager", "--mode", "compile.eagr")
    done = planted.torchcase("find", "cases", *modes, "-o", "found", "-n", "1", "--time-limit", "8")
    assert done.status == 5 and "not searched: cases/doubles.py in compile.eagr" in done.output, done.output


def test_a_search_of_nothing_is_not_green(planted):
    planted.add("broken", "model = lambda x: x.frob()\nargs = (torch.ones(2),)")
    planted.add("fails", DOUBLES.replace("randn(3, 4)", "tensor([1, torch.nan])"), modes=("compile.finite",))
    done = planted.torchcase("find", "cases/broken.py", "cases/fails.py", "-o", "found", "-n", "1")
    assert done.status == 5, done.output
    assert "cases/broken.py: it fails in eager" in done.output
    assert "cases/fails.py in compile.finite: it fails as it is" in done.output
    assert not (planted.root / "found").exists()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("cases", "-o", "backends.py"), "no writable folder"),
        (("missing.py", "-o", "found"), "no such file"),
        (("cases", "--mode", "export.nonstict", "-o", "found"), "export.nonstrict"),
        (("cases", "--target", "a.*", "-o", "found"), "--tests PATH"),
        (("cases", "--time-limit", "0", "-o", "found"), "--time-limit"),
    ],
)
def test_refusals(planted, arguments, reason):
    done = planted.torchcase("find", *arguments)
    assert done.status == 4 and reason in done.output, done.output
