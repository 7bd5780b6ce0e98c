"""A fault fails its own cell with its true cause, whatever it does to the servers."""

import psutil
import pytest

from case_project import CaseProject
from expected_findings import assert_findings, found

pytestmark = pytest.mark.own_servers

# name: (statement, header, finding)
FAULTS = {
    "segfault": ("ctypes.string_at(0)", "", found("crash", actual="SIGSEGV")),
    "abort": ("os.abort()", "", found("crash", actual="SIGABRT")),
    "hard_exit": ("os._exit(0)", "", found("crash", aspect="exit", actual="0")),
    "soft_exit": ("sys.exit(0)", "", found("raises", actual="SystemExit")),
    "own_group": ("os.killpg(0, 15)", "", found("crash", actual="SIGTERM")),
    "hang_with_gil": ("ctypes.PyDLL(None).sleep(600) or ctypes.PyDLL(None).sleep(600)", "timeout = 1.5", found("timeout", actual="1.5")),
    "stops_itself": ("os.kill(os.getpid(), 19)", "timeout = 0.5", found("timeout", actual="0.5")),
    "hog": ("[torch.ones(2**24) for _ in range(200)]", 'memory = "1GiB"', found("memory", actual="1,024")),
    "stdin": ("input()", "", found("raises", actual="EOFError", words="cannot read from stdin")),
    "flood": ("[os.write(1, b'x' * 2**20) for _ in range(1024)]", 'expect.stdout = "y"', found("expect", aspect="stdout", expected="'y'")),
    "bad_bytes": (r"os.write(1, b'\xff\xfe')", 'expect.stdout = "y"', found("expect", actual=r"'\\xff\\xfe'")),
    "kills_server": ("os.kill(os.getppid(), 9) or time.sleep(5)", "", found("crash", aspect="server")),
}  # fmt: skip
IMPORTS = "import ctypes, os, subprocess, sys, time\n"
SPAWN = "subprocess.Popen(['sleep', '600'], start_new_session=True)"


def doing(statement):
    return f"{IMPORTS}def model():\n    {statement}\n"


@pytest.fixture(scope="module", params=["0", "2"], ids=["alone", "xdist"])
def faulty(request, tmp_path_factory):
    project = CaseProject(tmp_path_factory.mktemp("faults"))
    for name, (statement, header, _) in FAULTS.items():
        project.add(name, doing(statement), header)
        project.add(f"{name}_neighbour", header="expect.output = [2, 2, 2]")
    project.add("orphan", doing(f"open('orphan', 'w').write(str({SPAWN}.pid))"))
    return project, project.run("--device", "cpu", "-n", request.param)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_its_own_cell_only(faulty, name):
    _, run = faulty
    assert_findings(run.cell(name), FAULTS[name][2])
    assert run.cell(f"{name}_neighbour").verdict == "pass"
    assert len(run.cell(name).output) < 10_000
    assert run.status == 1


def test_a_child_left_behind_is_ended(faulty):
    project, run = faulty
    assert run.cell("orphan").verdict == "pass"
    assert not psutil.pid_exists(int((project.root / "orphan").read_text()))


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
