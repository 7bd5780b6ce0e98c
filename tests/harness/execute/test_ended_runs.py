"""A run that is interrupted or killed."""

import signal

import psutil
import pytest

from waiting import is_gone, wait_until

WAITS = """
import ctypes, subprocess
def model():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    open("started", "w").write(str(child.pid))
    while True:
        ctypes.PyDLL(None).sleep(600)
"""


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
        assert project.comment_colour() != "green"
