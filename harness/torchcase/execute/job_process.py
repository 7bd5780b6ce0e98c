"""Handles one of a cell's processes: writes its job to a folder, polls it, and reads what it leaves there."""

import contextlib
import dataclasses
import json
import linecache
import mmap
import os
import re
import secrets
import signal
from pathlib import Path

import msgspec
import psutil

from torchcase.execute import disk
from torchcase.execute.activity import Phase
from torchcase.execute.capture import Stdout, Stream
from torchcase.execute.observation import Death, Observation
from torchcase.execute.processes import JobIO
from torchcase.worker.protocol.answer import Answer, SetupError
from torchcase.worker.protocol.calls import Call, Site
from torchcase.worker.protocol.encoding import encode_request
from torchcase.worker.protocol.files import (
    ANSWER_FILE,
    COLLECTIVES_FILE,
    JOB_FILE,
    PROGRESS_FILE,
    READINGS_FILE,
    REPLY_FILE,
    STACK_FILE,
    TENSOR_FILE,
)
from torchcase.worker.protocol.jobs import Job, ProgramJob
from torchcase_reports.collector import collector_paused

_SMALL_FILE = 2**20
_LIBRARY_FRAME = re.compile(
    r"^<|/(torch|_pytest|pluggy)/|/torchcase/worker/|/lib/python3[.\d]+/(?!site-packages)"
)
_WAITING_FRAME = re.compile(r"/torch/(distributed|futures|nn/parallel)/")


class JobProcess:
    """The host's view of one process that runs one job."""

    def __init__(self, folder: Path, job: Job, expected_text: str | None) -> None:
        marker = "" if job.foreground else f"\0{secrets.token_hex(8)}\0"
        folder.mkdir()
        marked = dataclasses.replace(job, marker=marker) if isinstance(job, ProgramJob) else job
        (folder / JOB_FILE).write_bytes(encode_request(marked))
        self._folder, self._job = folder, job
        self._stdout, self._stderr = Stdout(marker or "\0", expected_text), Stream()
        self.io = JobIO(folder, self._stdout.fd, self._stderr.fd)
        # Known once it has begun its job.
        self._process: psutil.Process | None = None
        self._has_loaded = False
        self.answer: Answer | None = None
        # How it ended or was ended. That is a death only if it left no answer.
        self.ending: Death | None = None

    @property
    def is_pending(self) -> bool:
        return self.answer is None and self.ending is None

    @property
    def has_begun(self) -> bool:
        return self._process is not None

    @property
    def has_failed(self) -> bool:
        if self.answer is None:
            return self.ending is not None
        return bool(self.answer.stopped or self.answer.setup_error or self.answer.unsupported)

    @property
    def phase(self) -> Phase:
        if not self.has_begun:
            return Phase.STARTING
        if not self._has_loaded:
            # After its pid and the stage `import`.
            self._has_loaded = self._read(PROGRESS_FILE).count(b"\n") > 2
        return Phase.RUNNING if self._has_loaded else Phase.LOADING

    @property
    def has_stack(self) -> bool:
        return bool(self._read(STACK_FILE))

    def check(self, status: int | None, memory: int) -> None:
        """Notes an answer, an exit, or too much memory. `status` is None while the process runs.

        Memory is polled because RLIMIT_AS raises false alarms, as errors that the program could catch.
        """
        # A rank answers, and then stays for the others.
        may_have_answered = status is not None or self._job.rank
        if may_have_answered and (self._folder / ANSWER_FILE).exists():
            self.answer = _read_answer(self._folder / ANSWER_FILE)
        if status is not None:
            self.ending = _death_by(status)
            return
        with contextlib.suppress(psutil.Error):
            if self._process is None and b"\n" in (progress := self._read(PROGRESS_FILE)):
                self._process = psutil.Process(int(progress.split()[0]))
            size = self._process.memory_info().rss if self._process and self.answer is None else 0
            if size > memory:
                self.abandon(_out_of_memory(memory))

    def cpu_seconds(self) -> float:
        """Returns its CPU time, including that of a C++ compiler that it waits for."""
        with contextlib.suppress(psutil.Error):
            if self._process:
                return sum(sum(one.cpu_times()[:4]) for one in (self._process, *self._process.children(True)))
        return 0.0

    def abandon(self, death: Death) -> None:
        """Ends the wait for it, and asks for its stack.

        The signal can wake a hung program, so no later answer counts.
        """
        self.ending = death
        dumps_stack = hasattr(signal, "SIGUSR1") and not self._job.foreground
        if self._process is not None and dumps_stack:
            with contextlib.suppress(psutil.Error):
                self._process.send_signal(signal.SIGUSR1)

    def close(self) -> None:
        self._stdout.finish()
        self._stderr.finish()

    def readings(self) -> bytes:
        return self._read(READINGS_FILE)

    def observation(self, memory: int | None) -> Observation:
        answer, ending = self.answer, self.ending or _death_by(0)
        output = "\n".join(filter(None, (self._stdout.text().rstrip(), self._stderr.text().rstrip())))
        disk.require_room(answer, ending, output)
        never_began = answer is None and not (self._folder / PROGRESS_FILE).exists()
        if never_began and ending.kind != "left":
            cause = output.strip().rpartition("\n")[2] or ending.cause
            error = SetupError(f"the worker could not start: {cause}")
            return Observation(Answer(setup_error=error), output=output)
        if answer is not None and memory and answer.process.peak_memory > memory:
            answer, ending = None, _out_of_memory(memory)
        collectives = json.loads(self._read(COLLECTIVES_FILE) or "{}") if self._job.rank else {}
        if answer is None:
            return Observation(
                Answer(), output=output, death=self._with_location(ending), collectives=collectives
            )
        printed = None if self._job.foreground else self._stdout.calls
        tensor_bytes = _read_or_map(self._folder / TENSOR_FILE)
        return Observation(
            answer,
            tensor_bytes,
            printed,
            self._stdout.found_expected,
            output,
            collectives=collectives,
            reply=self._read(REPLY_FILE),
        )

    def _with_location(self, ending: Death) -> Death:
        """Adds how far the process had come, and the user's frames of its stack."""
        last = self._read(PROGRESS_FILE).decode().splitlines()[1:] or ["import 0 null"]
        stage, call, site = last[-1].split(" ", 2)
        dump = re.findall(r'File "(.*)", line (\d+) in (.*)', self._read(STACK_FILE).decode(errors="replace"))
        linecache.clearcache()
        frames = [
            f"{file.removeprefix(f'{self._job.project.root}{os.sep}')}:{line} in {name}: "
            + linecache.getline(file, int(line)).strip()
            for file, line, name in dump
            if not _LIBRARY_FRAME.search(file) and "/kernels/" not in file
        ]
        return dataclasses.replace(
            ending,
            stage=stage,
            call=int(call),
            stack="\n".join(dict.fromkeys(reversed(frames[:8]))),
            site=msgspec.convert(json.loads(site), Site | None),
            is_waiting=bool(dump and _WAITING_FRAME.search(dump[0][0])),
        )

    def _read(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            return b""


@collector_paused()
def _read_answer(file: Path) -> Answer:
    """Reads an answer, and then its calls. Each call's line holds only what differs from the one before."""
    with file.open("rb") as lines:
        answer = msgspec.convert(json.loads(next(lines)), Answer)
        call = Call({}, {})
        for fields in map(json.loads, lines):
            changed = msgspec.convert({"inputs": {}, "state": {}, **fields}, Call)
            call = dataclasses.replace(call, **{name: getattr(changed, name) for name in fields})
            answer.calls.append(call)
    return answer


def _death_by(status: int) -> Death:
    if status >= 0:
        return Death("exit", str(status))
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    hint = " (often the system's out-of-memory killer)" if name == "SIGKILL" else ""
    return Death("signal", name + hint)


def _out_of_memory(limit: int) -> Death:
    return Death("memory", f"{limit / 2**20:,.0f}")


def _read_or_map(file: Path) -> bytes | mmap.mmap:
    """Maps a large file into memory. On Windows it is read, since a mapped file cannot be deleted there."""
    if os.name != "posix" or file.stat().st_size < _SMALL_FILE:
        return file.read_bytes()
    with file.open("rb") as opened:
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
