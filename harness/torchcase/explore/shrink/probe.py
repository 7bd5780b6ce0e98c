"""Runs drafts, in a process of the oracle's pool that has a machine and a scratch folder of its own."""

import contextlib
import os
import signal
import tempfile
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from torchcase.case.declaration import Case
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Observation
from torchcase.explore.shrink.scratch import Scratch
from torchcase.explore.suspect import checker_of, identity, steady_part
from torchcase.interpreters.choice import Interpreter
from torchcase.judge.causes import causes
from torchcase.judge.outcome import CheckedRun
from torchcase.modes import eager_mode, ladder, mode_named
from torchcase.modes.mode import Mode
from torchcase.worker.process.reaper import die_with_parent
from torchcase.worker.protocol.calls import Raised
from torchcase.worker.protocol.exploring import Transcript
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.errors import UserError

FILE_NAME = "shrunk.py"


@dataclass(frozen=True)
class Standard:
    """Where a draft runs, and what it must show."""

    interpreter: Interpreter
    device: str
    import_paths: tuple[Path, ...]
    finding: Hashable
    # Whether the stage before the draft's mode is free of the finding.
    starts_in_mode: bool
    # The settings that it took to see it. A draft that starts to draw random numbers would need more.
    settings: frozenset[tuple[str, bool]]
    # What the original raises in eager.
    eager_raises: frozenset[str]
    # Shorter than the cell's, since an edit can make a loop endless.
    timeout: float
    # Whether a draft is unable to change files outside its scratch folder and the kernel caches.
    is_confined: bool


class _Prober:
    def __init__(self, standard: Standard, scratch: Scratch) -> None:
        self._standard = standard
        self._scratch = scratch
        self.machine = Machine(scratch.work, standard.import_paths)

    def accepts(self, text: str, mode: Mode) -> bool:
        standard, case = self._standard, self._case(text)
        checker = checker_of(self.machine, case, standard.interpreter, standard.device, mode)
        if checker.reference.answer.setup_error:
            return False
        if not mode.is_eager and not (
            checker.has_reference and raised_in(checker.reference) <= standard.eager_raises
        ):
            return False
        if not self._shows(checker.check(mode)):
            return False
        earlier = ladder(mode)[-2:-1] if standard.starts_in_mode else []
        return not any(self._shows(checker.check_stage(rung, of=mode)) for rung in earlier)

    def transcript(self, text: str, mode: Mode) -> Transcript:
        return transcript_of(
            self.machine, self._case(text), self._standard.interpreter, self._standard.device, mode
        )

    def new_exception(self, text: str) -> str:
        standard = self._standard
        checker = checker_of(
            self.machine, self._case(text), standard.interpreter, standard.device, eager_mode()
        )
        if flaw := checker.reference.answer.setup_error:
            return flaw.message
        new = (one for key, one in _exceptions(checker.reference).items() if key not in standard.eager_raises)
        return next((f"{one.name}: {one.summary}\n{one.traceback}" for one in new), "")

    def _shows(self, checked: CheckedRun) -> bool:
        standard, found = self._standard, causes(checked.outcome.differences)
        return any(identity(one) == standard.finding and standard.settings >= {*one.config} for one in found)

    def _case(self, text: str) -> Case:
        # A draft must not pass on what an earlier one has saved.
        self._scratch.clear()
        path = self._scratch.work / FILE_NAME
        path.write_text(text, encoding="utf-8")
        (case,) = read_case(path, self._scratch.work, {}, check_names()).programs()
        timeout = min(case.header.timeout, self._standard.timeout)
        return replace(case, header=structs.replace(case.header, timeout=timeout))


def transcript_of(
    machine: Machine, case: Case, interpreter: Interpreter, device: str, mode: Mode
) -> Transcript:
    """In eager, of the program's functions, and else of its graphs."""
    jobs = [
        replace(job, variant=Variant(transcribes=True))
        for job in machine.jobs(case, interpreter, mode, device, True)
    ]
    return machine.run(case, interpreter, mode, jobs)[0].answer.transcript or Transcript()


def raised_in(eager: Observation) -> frozenset[str]:
    """A script that catches an error must go on catching it."""
    return frozenset(_exceptions(eager))


def _exceptions(eager: Observation) -> dict[str, Raised]:
    errors = (call.raised for call in eager.answer.calls if call.raised)
    in_calls = {f"{error.type}: {steady_part(error.summary)}": error for error in errors}
    ending = eager.answer.raised
    return {**in_calls, f"uncaught {ending.type}": ending} if ending else in_calls


_prober: _Prober


def start(standard: Standard, folder: Path, mode: str) -> None:
    global _prober
    die_with_parent()
    # Each core has a draft of its own, which a spinning thread would hold up.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    scratch = Scratch.inside(folder)
    # Every worker that this process starts inherits them, whichever way it is started.
    os.environ.update(scratch.variables(standard.is_confined))
    tempfile.tempdir = str(scratch.temporary)
    _prober = _Prober(standard, scratch)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, _stop)
    _prober.machine.prepare(standard.interpreter, [mode_named(mode)])


def accepts(text: str, mode: str) -> bool:
    with _stoppable(), contextlib.suppress(UserError):
        return _prober.accepts(text, mode_named(mode))
    return False


def transcript(text: str, mode: str) -> Transcript:
    with _stoppable(), contextlib.suppress(UserError):
        return _prober.transcript(text, mode_named(mode))
    return Transcript()


def new_exception(text: str) -> str:
    """What the draft raises in eager and the original does not, with its traceback. Empty if nothing."""
    with _stoppable(), contextlib.suppress(UserError):
        return _prober.new_exception(text)
    return ""


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    """A supervisor ends its processes as an interrupt passes through it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        _stop()
    finally:
        signal.signal(signal.SIGTERM, _stop)


def _stop(*_: object) -> None:
    _prober.machine.close()
    os._exit(0)
