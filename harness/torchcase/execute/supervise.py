"""Runs one job to its end, within its limits, and collects what it leaves."""

import contextlib
import dataclasses
import json
import linecache
import mmap
import os
import re
import secrets
import signal
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from torchcase.execute import disk
from torchcase.execute.capture import Stdout, Stream
from torchcase.execute.launch import BOOT_SECONDS, Launcher, Running, ServerLost
from torchcase.execute.observation import Death, Observation
from torchcase.worker.protocol import (
    ANSWER_FILE,
    JOB_FILE,
    PROGRESS_FILE,
    STACK_FILE,
    TENSOR_FILE,
    Answer,
    Flaw,
    Job,
    Site,
    encode,
    no_room_in,
)

_POLL_SECONDS = 0.02
_SMALL_FILE = 2**20
_LIBRARY_FRAME = re.compile(
    r"^<|/(torch|_pytest|pluggy)/|/torchcase/worker/|/lib/python3[.\d]+/(?!site-packages)"
)
_PARENT = os.getppid()


@dataclass(frozen=True)
class Limits:
    seconds: float = BOOT_SECONDS
    # None leaves a quarter of the machine's memory free.
    memory: int | None = None


def run_job(
    launcher: Launcher, job: Job, warm_ups: Sequence[str], limits: Limits, expected_text: str | None = None
) -> Observation:
    # The server's death is not this job's fault, unless it happens again.
    for _ in range(2):
        try:
            return _attempt(launcher, job, warm_ups, limits, expected_text)
        except ServerLost:
            launcher.close()
        except OSError as error:
            if sign := no_room_in(str(error)):
                raise disk.no_room(sign) from None
            raise
    return Observation(Answer(), death=Death("server"))


def write_job(job: Job, folder: Path) -> None:
    (folder / JOB_FILE).write_bytes(encode(job))


def read_answer(folder: Path) -> tuple[Answer, bytes | mmap.mmap] | None:
    if not (folder / ANSWER_FILE).exists():
        return None
    return msgspec.convert(json.loads(_read(folder / ANSWER_FILE)), Answer), _mapped(folder / TENSOR_FILE)


def death_by(status: int) -> Death:
    """For a process that ended with this exit status and left no answer."""
    if status >= 0:
        return Death("exit", str(status))
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    hint = " (often the system's out-of-memory killer)" if name == "SIGKILL" else ""
    return Death("signal", name + hint)


def _attempt(
    launcher: Launcher, job: Job, warm_ups: Sequence[str], limits: Limits, expected_text: str | None
) -> Observation:
    marker = f"\0{secrets.token_hex(8)}\0"
    with tempfile.TemporaryDirectory(prefix="torchcase-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        write_job(dataclasses.replace(job, marker=marker), folder)
        stdout, stderr = Stdout(marker, expected_text), Stream()
        try:
            running = launcher.start(folder, job, warm_ups, stdout.fd, stderr.fd)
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
        disk.require_room(answer, ending, output)
        if answer is None and not (folder / PROGRESS_FILE).exists():
            cause = output.strip().rpartition("\n")[2] or ending.cause
            return Observation(Answer(flaw=Flaw(f"the worker could not start: {cause}")), output=output)
        if answer is not None and limits.memory and answer.peak_memory > limits.memory:
            answer, ending = None, _outgrew(limits.memory)
        # The signal that asks for a stack can wake a hung program, which then finishes.
        if answer is None or ending.kind in ("timeout", "memory"):
            return Observation(
                Answer(), output=output, death=_with_whereabouts(ending, folder, Path(job.root))
            )
        return Observation(answer, tensor_bytes, stdout.calls, stdout.found_expected, output)


def _watch(running: Running, folder: Path, limits: Limits) -> Death:
    """Polls the resident size: RLIMIT_AS raises false alarms, as errors that the program could catch."""
    memory = limits.memory or psutil.virtual_memory().total * 3 // 4
    deadline, process = time.monotonic() + BOOT_SECONDS, None
    while (status := running.wait(_POLL_SECONDS)) is None:
        if "PYTEST_XDIST_WORKER" in os.environ and os.getppid() != _PARENT:
            # The run was killed. Left alone, an xdist worker would go on for a quarter of a minute.
            raise KeyboardInterrupt
        with contextlib.suppress(psutil.Error):
            if process is None and b"\n" in (progress := _read(folder / PROGRESS_FILE)):
                process = psutil.Process(int(progress.split()[0]))
                deadline = time.monotonic() + limits.seconds
            if process and process.memory_info().rss > memory:
                _ask_for_stack(process, running, folder)
                return _outgrew(memory)
        if time.monotonic() > deadline:
            _ask_for_stack(process, running, folder)
            return Death("timeout", f"{limits.seconds:g}")
    return death_by(status)


def _outgrew(limit: int) -> Death:
    return Death("memory", f"{limit / 2**20:,.0f}")


def _ask_for_stack(process: psutil.Process | None, running: Running, folder: Path) -> None:
    if process is not None and hasattr(signal, "SIGUSR1"):
        with contextlib.suppress(psutil.Error):
            process.send_signal(signal.SIGUSR1)
        for _ in range(10):
            if running.wait(_POLL_SECONDS) is not None or _read(folder / STACK_FILE):
                break


def _with_whereabouts(ending: Death, folder: Path, root: Path) -> Death:
    last = _read(folder / PROGRESS_FILE).decode().splitlines()[1:] or ["import 0 null"]
    stage, call, site = last[-1].split(" ", 2)
    dump = _read(folder / STACK_FILE).decode(errors="replace")
    linecache.clearcache()
    frames = [
        f"{file.removeprefix(f'{root}{os.sep}')}:{line} in {name}: "
        + linecache.getline(file, int(line)).strip()
        for file, line, name in re.findall(r'File "(.*)", line (\d+) in (.*)', dump)
        if not _LIBRARY_FRAME.search(file) and "/kernels/" not in file
    ]
    stack = "\n".join(dict.fromkeys(reversed(frames[:8])))
    return dataclasses.replace(
        ending, stage=stage, call=int(call), stack=stack, site=msgspec.convert(json.loads(site), Site | None)
    )


def _mapped(file: Path) -> bytes | mmap.mmap:
    """The mapping outlives the file's name, which Windows does not allow."""
    if os.name != "posix" or file.stat().st_size < _SMALL_FILE:
        return file.read_bytes()
    with file.open("rb") as opened:
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return b""
