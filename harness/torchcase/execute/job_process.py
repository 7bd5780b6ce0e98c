"""Looks after one of a cell's processes: gives it its job, checks on it, and collects what it leaves."""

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
from torchcase.execute.capture import Stdout, Stream
from torchcase.execute.observation import Death, Observation
from torchcase.execute.processes import Slot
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

_SMALL_FILE = 2**20
_LIBRARY_FRAME = re.compile(
    r"^<|/(torch|_pytest|pluggy)/|/torchcase/worker/|/lib/python3[.\d]+/(?!site-packages)"
)
_WAITING_FRAME = re.compile(r"/torch/(distributed|futures|nn/parallel)/")


class Attendant:
    def __init__(self, folder: Path, job: Job, expected_text: str | None) -> None:
        marker = "" if job.foreground else f"\0{secrets.token_hex(8)}\0"
        folder.mkdir()
        marked = dataclasses.replace(job, marker=marker) if isinstance(job, ProgramJob) else job
        (folder / JOB_FILE).write_bytes(encode_request(marked))
        self._folder, self._job = folder, job
        self._stdout, self._stderr = Stdout(marker or "\0", expected_text), Stream()
        self.slot = Slot(folder, self._stdout.fd, self._stderr.fd)
        # Known once it has begun its job.
        self.process: psutil.Process | None = None
        self.answer: Answer | None = None
        # How it ended or was ended. That is a death only if it left no answer.
        self.ending: Death | None = None

    @property
    def is_open(self) -> bool:
        return self.answer is None and self.ending is None

    @property
    def has_failed(self) -> bool:
        answer = self.answer
        return (
            bool(answer.stopped or answer.setup_error or answer.unsupported) if answer else not self.is_open
        )

    @property
    def has_stack(self) -> bool:
        return bool(self._read(STACK_FILE))

    def check(self, status: int | None, memory: int) -> None:
        """Polls the resident size: RLIMIT_AS raises false alarms, as errors that the program could catch."""
        # A rank answers, and then stays for the others.
        if (status is not None or self._job.rank) and (self._folder / ANSWER_FILE).exists():
            self.answer = _read_answer(self._folder / ANSWER_FILE)
        if status is not None:
            self.ending = _death_by(status)
            return
        with contextlib.suppress(psutil.Error):
            if self.process is None and b"\n" in (progress := self._read(PROGRESS_FILE)):
                self.process = psutil.Process(int(progress.split()[0]))
            if self.answer is None and self.process and self.process.memory_info().rss > memory:
                self.give_up(_outgrew(memory))

    def cpu_seconds(self) -> float:
        """With those of a C++ compiler that it waits for."""
        with contextlib.suppress(psutil.Error):
            if self.process:
                return sum(sum(one.cpu_times()[:4]) for one in (self.process, *self.process.children(True)))
        return 0.0

    def give_up(self, death: Death) -> None:
        """Asks for its stack. The signal can wake a hung program, so no later answer counts."""
        self.ending = death
        if self.process is not None and hasattr(signal, "SIGUSR1") and not self._job.foreground:
            with contextlib.suppress(psutil.Error):
                self.process.send_signal(signal.SIGUSR1)

    def close(self) -> None:
        self._stdout.finish()
        self._stderr.finish()

    def readings(self) -> bytes:
        return self._read(READINGS_FILE)

    def observation(self, memory: int | None) -> Observation:
        answer, ending = self.answer, self.ending or _death_by(0)
        output = "\n".join(filter(None, (self._stdout.text().rstrip(), self._stderr.text().rstrip())))
        disk.require_room(answer, ending, output)
        if answer is None and ending.kind != "left" and not (self._folder / PROGRESS_FILE).exists():
            cause = output.strip().rpartition("\n")[2] or ending.cause
            return Observation(
                Answer(setup_error=SetupError(f"the worker could not start: {cause}")), output=output
            )
        if answer is not None and memory and answer.process.peak_memory > memory:
            answer, ending = None, _outgrew(memory)
        collectives = json.loads(self._read(COLLECTIVES_FILE) or "{}") if self._job.rank else {}
        if answer is None:
            return Observation(Answer(), output=output, death=self._located(ending), collectives=collectives)
        printed = None if self._job.foreground else self._stdout.calls
        tensor_bytes = _mapped(self._folder / TENSOR_FILE)
        return Observation(
            answer,
            tensor_bytes,
            printed,
            self._stdout.found_expected,
            output,
            collectives=collectives,
            reply=self._read(REPLY_FILE),
        )

    def _located(self, ending: Death) -> Death:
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


def _read_answer(file: Path) -> Answer:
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


def _outgrew(limit: int) -> Death:
    return Death("memory", f"{limit / 2**20:,.0f}")


def _mapped(file: Path) -> bytes | mmap.mmap:
    """The mapping outlives the file's name, which Windows does not allow."""
    if os.name != "posix" or file.stat().st_size < _SMALL_FILE:
        return file.read_bytes()
    with file.open("rb") as opened:
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
