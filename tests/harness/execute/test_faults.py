"""A fault fails its own cell with its true cause, and nothing that a cell does reaches the next."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from case_project import CaseProject
from checkout import REPOSITORY
from torchcase.execute import launch, toolchain
from waiting import is_gone, wait_until

pytestmark = pytest.mark.own_servers

# name: (statement, header, check, part of the message)
FAULTS = {
    "segfault": ("ctypes.string_at(0)", "", "crash", "SIGSEGV"),
    "abort": ("os.abort()", "", "crash", "SIGABRT"),
    "hard_exit": ("os._exit(0)", "", "crash", "exited with status 0"),
    "soft_exit": ("sys.exit(0)", "", "raises", "SystemExit"),
    "own_group": ("os.killpg(0, 15)", "", "crash", "SIGTERM"),
    "hang_with_gil": ("ctypes.PyDLL(None).sleep(600) or ctypes.PyDLL(None).sleep(600)", "timeout = 1.5", "timeout", "1.5 s"),
    "stops_itself": ("os.kill(os.getpid(), 19)", "timeout = 0.5", "timeout", "0.5 s"),
    "hog": ("[torch.ones(2**24) for _ in range(200)]", 'memory = "1GiB"', "memory", "1,024 MiB"),
    "stdin": ("input()", "", "raises", "cannot read from stdin"),
    "flood": ("[os.write(1, b'x' * 2**20) for _ in range(1024)]", 'expect.stdout = "y"', "expect", "contain 'y'"),
    "bad_bytes": (r"os.write(1, b'\xff\xfe')", 'expect.stdout = "y"', "expect", r"\xff\\xfe"),
    "kills_server": ("os.kill(os.getppid(), 9) or time.sleep(5)", "", "crash", "fork server"),
}  # fmt: skip
IMPORTS = "import ctypes, os, subprocess, sys, time\n"
SPAWN = "subprocess.Popen(['sleep', '600'], start_new_session=True)"
LEAKS = f"""{IMPORTS}
import pyro
def model():
    found = [
        str(torch.get_default_dtype()), torch.is_grad_enabled(), torch._dynamo.config.cache_size_limit != 1,
        torch.sin is not torch.cos, hasattr(torch.ops.leak, "op"), len(pyro.get_param_store().keys()),
        os.path.exists("pyproject.toml"), "LEAK" in os.environ, torch.distributions.Distribution._validate_args,
        sys.getrecursionlimit(), torch.nn.Module.__init__.__name__,
    ]
    torch.set_default_dtype(torch.float64)
    torch._dynamo.config.cache_size_limit = 1
    torch.sin = torch.cos
    torch.library.define("leak::op", "() -> ()")
    pyro.param("p", torch.ones(1))
    os.chdir("/")
    os.environ["LEAK"] = "1"
    torch.set_grad_enabled(False)
    return found
assert model() == ["torch.float32", True, True, True, False, 0, True, False, True, 1000, "__init__"]
model, args = torch.neg, (torch.ones(1),)
"""
WAITS = f"""{IMPORTS}
def model():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    open("started", "w").write(str(child.pid))
    while True:
        ctypes.PyDLL(None).sleep(600)
"""


def doing(statement):
    return f"{IMPORTS}def model():\n    {statement}\n"


@pytest.fixture(scope="module", params=["0", "2"], ids=["alone", "xdist"])
def faulty(request, tmp_path_factory):
    project = CaseProject(tmp_path_factory.mktemp("faults"))
    for name, (statement, header, _, _) in FAULTS.items():
        project.add(name, doing(statement), header)
        project.add(f"{name}_neighbour", header="expect.output = [2, 2, 2]")
    project.add("orphan", doing(f"open('orphan', 'w').write(str({SPAWN}.pid))"))
    return project, project.run("--device", "cpu", "-n", request.param)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_its_own_cell_only(faulty, name):
    _, run = faulty
    (finding,) = run.cell(name).findings
    assert (finding.check, FAULTS[name][3] in finding.message) == (FAULTS[name][2], True), finding
    assert run.cell(f"{name}_neighbour").verdict == "pass"
    assert len(run.cell(name).output) < 10_000
    assert run.status == 1


def test_a_child_left_behind_is_ended(faulty):
    project, run = faulty
    assert run.cell("orphan").verdict == "pass"
    assert not psutil.pid_exists(int((project.root / "orphan").read_text()))


def test_a_child_left_behind_is_gone_before_the_next_cell(project):
    project.add("a", doing(f"open('orphan', 'w').write(str({SPAWN}.pid))"))
    project.add(
        "b",
        doing("return os.path.exists('/proc/' + str(int(open('orphan').read())))"),
        "expect.output = false",
    )
    assert list(project.run("--device", "cpu").verdicts.values()) == ["pass", "pass"]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_no_state_leaks_between_cells_or_from_the_warm_up(project, workers):
    for name in "abc":
        project.add(name, LEAKS, modes=["compile.aot_eager", "export.nonstrict"])
    run = project.run("--device", "cpu", "-n", workers)
    assert set(run.verdicts.values()) == {"pass"}, run.output


def test_text_beyond_what_is_kept_is_still_compared(project):
    for name, ending in (("same", "'a'"), ("other", "'ab'[COMPILED]")):
        body = f"import sys\nCOMPILED = 'torch._dynamo' in sys.modules\ndef model():\n    print('x' * 2**25, {ending})"
        project.add(name, body, 'expect.stdout = "x a"\nmin_graphs = 0', modes=["compile.eager"])
    run = project.run("--device", "cpu")
    assert run.cell("same", "compile.eager").verdict == "pass"
    assert [finding.check for finding in run.cell("other", "compile.eager").findings] == ["stdout"]


def test_the_process_that_waits_for_the_next_cell_may_die(project):
    siblings = "[p.kill() for p in psutil.Process().parent().children() if p.pid != os.getpid()]"
    project.add("a", "import psutil\n" + doing(f"time.sleep(0.2); assert {siblings}; time.sleep(0.1)"))
    project.add("b")
    assert list(project.run("--device", "cpu").verdicts.values()) == ["pass", "pass"]


def test_a_server_that_dies_is_replaced_and_no_cell_is_blamed(project):
    project.add(
        "a",
        doing("if not os.path.exists('once'): open('once', 'w'); os.kill(os.getppid(), 9); time.sleep(5)"),
    )
    project.add("b")
    assert set(project.run("--device", "cpu").verdicts.values()) == {"pass"}


def test_a_dead_xdist_worker_is_replaced(project):
    project.write(
        "conftest.py",
        "import os\ndef pytest_runtest_call(item):\n    if 'b.py' in item.nodeid: os._exit(1)\n",
    )
    for name in "abcde":
        project.add(name)
    run = project.spawn("torchcase", "run", "--device", "cpu", "-n", "2")
    assert [cell.verdict for cell in run.results.cells] == ["pass", "error", "pass", "pass", "pass"], (
        run.output
    )
    assert "crashed" in run.cell("b").reason
    assert run.status == 1


@pytest.mark.parametrize(
    ("number", "flags"),
    [
        (signal.SIGINT, []),
        (signal.SIGTERM, []),
        (signal.SIGKILL, []),
        (signal.SIGKILL, ["--fresh"]),
        (signal.SIGTERM, ["-n", "2"]),
        (signal.SIGKILL, ["-n", "2"]),
    ],
)
def test_an_ended_run_leaves_no_process_and_says_what_did_not_run(project, number, flags):
    project.add("a")
    project.add("b", WAITS)
    reset = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    host = project.start("torchcase", "run", "--device", "cpu", *flags, preexec_fn=reset)
    wait_until((project.root / "started").exists)
    family = psutil.Process(host.pid).children(recursive=True)
    host.send_signal(number)
    output = host.communicate(timeout=120)[0]
    wait_until(lambda: all(map(is_gone, family)))
    if number != signal.SIGKILL:
        assert host.returncode == 2
        assert "cases/b.py::eager-cpu" in [cell.id for cell in project.results().not_run]
        assert "did not run" in output and "Traceback" not in output
        assert "✅" not in (project.root / "torchcase-results/comment.md").read_text()


def test_a_kill_during_a_link_leaves_no_library(tmp_path, monkeypatch):
    compiler = tmp_path / "g++"
    compiler.write_text('#!/bin/sh\n[ "$1" = -o ] || exit 0\n: > "$2"\n[ -z "$3" ] || kill -9 $PPID $$\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("TORCHCASE_CACHE_DIR", str(tmp_path / "a cache"))
    wrapper = toolchain.worker_environment(Path(sys.executable), {"CXX": str(compiler)})["CXX"]
    library = tmp_path / "a kernel.so"
    assert subprocess.run([wrapper, "-o", library, "die"]).returncode != 0
    assert not library.exists()
    subprocess.run([wrapper, "-o", library], check=True)
    assert library.exists()


def test_two_runs_share_a_cache_while_both_build_the_same_new_kernel(project):
    # A parallel kernel, built after the warm-up: the first thing to hang if forking were unsafe.
    project.add(
        "a",
        f"def model(v):\n    return (v * {time.time()}).sum()\nargs = (torch.ones(2**20),)",
        modes=["compile.inductor"],
    )
    hosts = [project.start("torchcase", "run", "--device", "cpu", "--out", out) for out in "xy"]
    outputs = [host.communicate(timeout=600)[0] for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0], outputs


def test_an_edited_header_gets_a_new_kernel_cache(tmp_path, monkeypatch):
    from torchcase.worker.process import kernel_cache

    header = tmp_path / "torch/include/ATen/vec.h"
    header.parent.mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(os, "environ", {kernel_cache.PARENT_VARIABLE: "cache"})
    names = []
    for content in ("a", "b", "a"):
        header.write_text(content)
        kernel_cache.configure()
        names.append(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    assert names[0] == names[2] != names[1]


def test_an_unwritable_folder_is_refused_before_the_run(project):
    project.add("a")
    project.write("file", "earlier")
    run = project.run("--out", "file/results")
    assert run.status == 4 and "file/results: cannot write results there" in run.output


def test_a_full_disk_leaves_earlier_results_intact(project):
    project.add("a")
    earlier = project.write("out/results.json", "earlier")
    # From the end of the run on, no file may grow: a full disk that needs no mount.
    project.write(
        "conftest.py",
        "import pytest, resource\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtestloop():\n"
        "    result = yield\n    resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))\n    return result\n",
    )
    run = project.spawn("torchcase", "run", "--out", "out", "--", "-p", "no:cacheprovider")
    assert run.status == 4 and "results.json" in run.output and "Traceback" not in run.output
    assert [path.name for path in earlier.parent.iterdir()] == ["results.json"]
    assert earlier.read_text() == "earlier"


def test_fresh_interpreters_give_the_same_findings(project, monkeypatch):
    library = REPOSITORY / "cases"
    (project.root / "cases").mkdir()
    for name in (
        "export/tied_weight_renamed",
        "autograd/unused_output_zero_grad",
    ):
        shutil.copy(library / f"{name}.py", project.root / "cases")
    project.add("crash", doing("os.abort()"))
    project.add("hang", doing("time.sleep(600)"), "timeout = 1")

    def findings(*flags):
        return {
            cell.id: (cell.verdict, cell.findings)
            for cell in project.run("--device", "cpu", *flags).results.cells
        }

    forked = findings()
    assert sum(bool(found) for _, found in forked.values()) == 4
    assert findings("--fresh") == forked
    monkeypatch.setattr(launch, "FORK_IS_SAFE", False)
    monkeypatch.setattr(launch, "ForkServer", None)
    crash = "cases/crash.py::eager-cpu"
    assert findings("-k", "crash") == {crash: forked[crash]}
