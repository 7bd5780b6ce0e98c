"""Runs one job to its end, within its limits, and collects what it leaves."""

import contextlib
import dataclasses
import json
import linecache
import os
import re
import secrets
import signal
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from torchcase.execute.capture import Stdout, Stream
from torchcase.execute.launch import BOOT_SECONDS, Launcher, Running, ServerLost
from torchcase.execute.observation import Answer, Death, Observation
from torchcase.worker.protocol import ANSWER_FILE, JOB_FILE, PROGRESS_FILE, STACK_FILE, TENSOR_FILE, Job

_POLL_SECONDS = 0.02
_LIBRARY_FRAME = re.compile(r"^<|/torch/|/torchcase/worker/|/lib/python3[.\d]+/(?!site-packages)")
_Ending = tuple[str, str]
_PARENT = os.getppid()


@dataclass(frozen=True)
class Limits:
    seconds: float = BOOT_SECONDS
    # None leaves a quarter of the machine's memory free.
    memory: int | None = None


def run_job(launcher: Launcher, job: Job, limits: Limits, expected_text: str | None = None) -> Observation:
    try:
        return _attempt(launcher, job, limits, expected_text)
    except ServerLost:
        # The server's death is not this job's fault, unless it happens again.
        launcher.close()
    try:
        return _attempt(launcher, job, limits, expected_text)
    except ServerLost:
        launcher.close()
        cause = "the process died together with its fork server, twice"
        return Observation(Answer(), death=Death("crash", cause, stage="", call=0, stack=""))


def write_job(job: Job, folder: Path) -> None:
    (folder / JOB_FILE).write_text(json.dumps(dataclasses.asdict(job), default=str), encoding="ascii")


def read_answer(folder: Path) -> tuple[Answer, bytes] | None:
    if not (folder / ANSWER_FILE).exists():
        return None
    return msgspec.convert(json.loads(_read(folder / ANSWER_FILE)), Answer), _read(folder / TENSOR_FILE)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"the process exited with status {status} before it was done"
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    hint = " (often the system's out-of-memory killer)" if name == "SIGKILL" else ""
    return f"the process died from {name}{hint}"


def _attempt(launcher: Launcher, job: Job, limits: Limits, expected_text: str | None) -> Observation:
    marker = f"\0{secrets.token_hex(8)}\0"
    with tempfile.TemporaryDirectory(prefix="torchcase-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        write_job(dataclasses.replace(job, marker=marker), folder)
        stdout, stderr = Stdout(marker, expected_text), Stream()
        try:
            running = launcher.start(folder, job, stdout.fd, stderr.fd)
            try:
                ending = _watch(running, folder, limits)
            finally:
                running.kill()
        except BaseException:
            # An interrupted exchange leaves the server out of step with us.
            launcher.close()
            raise
        finally:
            stdout.finish()
            stderr.finish()
        output = "\n".join(filter(None, (stdout.text().rstrip(), stderr.text().rstrip())))
        answer, tensor_bytes = read_answer(folder) or (None, b"")
        if answer is None and not (folder / PROGRESS_FILE).exists():
            cause = output.strip().rpartition("\n")[2] or ending[1]
            return Observation(Answer(error=f"the worker could not start: {cause}"), output=output)
        if answer is not None and limits.memory and answer.peak_memory > limits.memory:
            answer, ending = None, _outgrew(limits.memory)
        # The signal that asks for a stack can wake a hung program, which then finishes.
        if answer is None or ending[0] != "crash":
            return Observation(Answer(), output=output, death=_death(ending, folder, Path(job.root)))
        return Observation(answer, tensor_bytes, stdout.calls, stdout.found_expected, output)


def _watch(running: Running, folder: Path, limits: Limits) -> _Ending:
    """Polls the resident size: RLIMIT_AS raises false alarms, as errors that the program could catch."""
    memory = limits.memory or psutil.virtual_memory().total * 3 // 4
    deadline, process = time.monotonic() + BOOT_SECONDS, None
    while (status := running.wait(_POLL_SECONDS)) is None:
        if "PYTEST_XDIST_WORKER" in os.environ and os.getppid() != _PARENT:
            # The run was killed. Left alone, an xdist worker would go on for a quarter of a minute.
            raise KeyboardInterrupt
        with contextlib.suppress(psutil.Error):
            if process is None and b"\n" in (progress := _read(folder / PROGRESS_FILE)):
                deadline, process = (
                    time.monotonic() + limits.seconds,
                    psutil.Process(int(progress.split()[0])),
                )
            if process and process.memory_info().rss > memory:
                _ask_for_stack(process, running, folder)
                return _outgrew(memory)
        if time.monotonic() > deadline:
            _ask_for_stack(process, running, folder)
            return "timeout", f"the process was still running after {limits.seconds:g} s"
    return "crash", describe_exit(status)


def _outgrew(limit: int) -> _Ending:
    return "memory", f"the process outgrew its limit of {limit / 2**20:,.0f} MiB"


def _ask_for_stack(process: psutil.Process | None, running: Running, folder: Path) -> None:
    if process is not None and hasattr(signal, "SIGUSR1"):
        with contextlib.suppress(psutil.Error):
            process.send_signal(signal.SIGUSR1)
        for _ in range(10):
            if running.wait(_POLL_SECONDS) is not None or _read(folder / STACK_FILE):
                break


def _death(ending: _Ending, folder: Path, root: Path) -> Death:
    last = _read(folder / PROGRESS_FILE).decode().splitlines()[1:] or ["import 0"]
    stage, _, call = last[-1].partition(" ")
    dump = _read(folder / STACK_FILE).decode(errors="replace")
    linecache.clearcache()
    frames = [
        f"{file.removeprefix(f'{root}{os.sep}')}:{line} in {name}: "
        + linecache.getline(file, int(line)).strip()
        for file, line, name in re.findall(r'File "(.*)", line (\d+) in (.*)', dump)
        if not _LIBRARY_FRAME.search(file) and "/kernels/" not in file
    ]
    check, cause = ending
    return Death(check, cause, stage, int(call or 0), "\n".join(dict.fromkeys(reversed(frames[:8]))))  # type: ignore[arg-type]


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""
