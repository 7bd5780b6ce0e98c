"""Runs one job in this process: reads it from its folder, sets up, and writes the answer there."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from .. import torch_compat
from ..errors import CaseError, NoDevice, Unsupported
from ..protocol.answer import Answer, SetupError
from ..protocol.calls import Call
from ..protocol.encoding import decode_request, encode
from ..protocol.files import ANSWER_FILE, JOB_FILE, PROGRESS_FILE, REPLY_FILE, STACK_FILE, TENSOR_FILE
from ..protocol.jobs import DeclaredJob, InfoJob, Job, ProgramJob, ProjectPaths, SamplesJob, ScriptJob
from ..protocol.server import ServerSetup
from ..record import failure
from ..record.progress import Progress, flush_output, give_up_writing
from ..run import declared, import_monitor, script, suite
from ..run.driving import run_program
from . import file_reads, interpreter_info, other_commit, rank
from .kernel_cache import PARENT_VARIABLE

_M_PERTURB = -6
_USUAL_FILE_LIMIT = 1024
_entered = False


class _NoStdin(io.TextIOBase):
    """A stdin that raises, so that a case which reads it fails instead of hanging."""

    def read(self, size: int | None = -1) -> NoReturn:
        raise EOFError("a case cannot read from stdin; for a debugger, use `torchcase debug`")

    readline = read

    def fileno(self) -> int:
        return 0

    @property
    def buffer(self) -> _NoStdin:
        return self


def run_job(folder: Path, has_server: bool = False) -> NoReturn:
    with _ending_the_process():
        job = read_job(folder)
        marker, case = (job.marker, job.case) if isinstance(job, ProgramJob) else ("", "")
        progress = Progress(folder / PROGRESS_FILE, marker)
        _set_up(job, folder)
        if job.suite and suite.session is None:
            try:
                suite.collect(
                    job.project, job.suite, case, lambda: _finish(job, folder, progress, has_server)
                )
            except CaseError as error:
                _write(Answer(setup_error=error.setup_error), folder)
        else:
            _finish(job, folder, progress, has_server)
    os._exit(0)


def read_job(folder: Path) -> Job:
    job: Job = decode_request((folder / JOB_FILE).read_bytes())
    return job


def enter_project(project: ProjectPaths, case_folder: str = "") -> None:
    global _entered
    os.chdir(project.root)
    failure.show_paths_from(str(Path.cwd()))
    # A server that has preloaded has done so already.
    if not _entered:
        sys.path[:0] = project.import_paths
    _entered = True
    # Last, so that a case named like a library does not shadow it.
    if case_folder and case_folder not in sys.path:
        sys.path.append(case_folder)


@contextlib.contextmanager
def _ending_the_process() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        give_up_writing(error)
    except BaseException:  # noqa: BLE001 - nothing may unwind into the server's loop
        traceback.print_exc()
        flush_output()
        os._exit(1)


def _finish(job: Job, folder: Path, progress: Progress, has_server: bool) -> NoReturn:
    pid = os.getpid()
    with _ending_the_process():
        _report_faults(job, folder)
        with (folder / TENSOR_FILE).open("w+b") as tensor_file:
            answer = _answer(job, folder, tensor_file, progress)
        import_monitor.report(answer)
        other_commit.report_strays()
        flush_output()
        # A copy of this process that the program forked must not answer for it.
        if os.getpid() == pid:
            _write(answer, folder)
            if job.rank:
                rank.wait_for_the_others()
            # The next cell may need all of a GPU's memory.
            if has_server and job.device == "cpu":
                # The server takes the stop for the job's end, and has the process ended in the background.
                os.closerange(1, _USUAL_FILE_LIMIT)
                os.kill(pid, signal.SIGSTOP)
    os._exit(0)


def _write(answer: Answer, folder: Path) -> None:
    (folder / TENSOR_FILE).touch()
    draft = folder / f"{ANSWER_FILE}.part"
    with draft.open("wb") as lines:
        lines.write(encode(replace(answer, calls=[])) + b"\n")
        lines.writelines(_call_lines(answer.calls))
    draft.replace(folder / ANSWER_FILE)


def _call_lines(calls: list[Call]) -> Iterator[bytes]:
    """Yields a line of JSON for each call, with only the fields that differ from the last call's."""
    values: dict[str, object] = {}
    texts: dict[str, bytes] = {}
    for call in calls:
        fields = {name: encode(one) for name, one in vars(call).items() if one is not values.get(name, call)}
        changed = (
            b'"%b":%b' % (name.encode(), text) for name, text in fields.items() if texts.get(name) != text
        )
        yield b"{%b}\n" % b",".join(changed)
        values, texts = vars(call), texts | fields


def hide_gpus(job: Job | ServerSetup) -> None:
    """Hides every GPU but the job's own. Any compile initialises CUDA where it can, even for CPU tensors."""
    if job.device == "cpu" or job.gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = job.gpu


def _set_up(job: Job, folder: Path) -> None:
    hide_gpus(job)
    # A server that has collected is there already.
    if suite.session is None:
        enter_project(
            job.project, str(Path(job.case).parent) if isinstance(job, ProgramJob) and not job.suite else ""
        )
    shared_cache = job.graph_cache if isinstance(job, ProgramJob) else ""
    torch_compat.keep_graph_caches_in(shared_cache or str(folder))
    torch_compat.share_function_names(Path(os.environ[PARENT_VARIABLE], "function-names"))
    if job.project.lists_readings:
        file_reads.write_to(folder)
    if job.rank:
        rank.join(job, folder)


def _report_faults(job: Job, folder: Path) -> None:
    """Has a crash or a hang leave its stack. This must come after pytest installs its own fault handler."""
    if job.foreground:
        faulthandler.enable()
        from ..run import debugger

        debugger.install()
        return
    sys.stdin = _NoStdin()
    stack = os.open(folder / STACK_FILE, os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack, all_threads=False)
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, stack, all_threads=False)
    if isinstance(job, ProgramJob) and job.variant.dirty_memory:
        # Two forks of one server hold the same garbage, so uninitialised values would seem to agree.
        with contextlib.suppress(AttributeError, OSError, TypeError):
            ctypes.CDLL(None).mallopt(_M_PERTURB, 0x80)


def _answer(job: Job, folder: Path, tensor_file: io.BufferedRandom, progress: Progress) -> Answer:
    try:
        if isinstance(job, DeclaredJob):
            return run_program(job, tensor_file, progress, declared.drive)
        if isinstance(job, ScriptJob):
            return run_program(
                job, tensor_file, progress, suite.session.drive if suite.session else script.drive
            )
        (folder / REPLY_FILE).write_bytes(encode(_reply(job)))
        return Answer()
    except CaseError as error:
        return Answer(setup_error=error.setup_error)
    except Unsupported as reason:
        return Answer(unsupported=str(reason), lacks_device=isinstance(reason, NoDevice))
    except Exception:  # noqa: BLE001 - a check that cannot run says so
        return Answer(
            setup_error=SetupError(
                f"torchcase could not observe this program:\n{traceback.format_exc(limit=-6)}"
            )
        )


def _reply(job: Job) -> object:
    if isinstance(job, InfoJob):
        return interpreter_info.gather(job)
    if isinstance(job, SamplesJob):
        from ..run.exploring.torch_samples import samples_matching

        return samples_matching(job.globs, job.seed)
    return suite.session and suite.session.listing()
