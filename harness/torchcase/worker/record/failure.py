"""Describes an exception for the host, and tells the user's source files from torch's, Python's and ours."""

from __future__ import annotations

import dis
import functools
import os
import re
import sysconfig
import traceback
from pathlib import Path

import torch

from .. import torch_compat
from ..protocol.calls import Raised
from ..protocol.files import no_room_in
from ..protocol.jobs import CASE_MODULE_PREFIX

_WORKER = str(Path(__file__).parents[1]) + os.sep
_TORCH = str(Path(torch.__file__).parent) + os.sep
# A part of the compiler, as far as a program is concerned.
_TRITON = f"-packages{os.sep}triton{os.sep}"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_root = str(Path.cwd())
_MAX_FRAMES = 8
# Only against a message that holds a whole data set.
_MAX_TEXT = 100_000
_MAX_ORIGIN = 100
# From here on, torch's messages give general advice and stacks of its own.
_ADVICE = re.compile(
    r"\n\s*(from user code:|Set TORCH(DYNAMO)?_(LOGS|VERBOSE)|You can suppress this"
    r"|For more (info|details|debug)|User Stack|Original traceback"
    r"|Developer debug context|While executing|Traceback \(most)"
)
_COMPILERS_COMPLAINT = re.compile(r":\d+: (?:fatal )?error: (.+)")
_QUOTED_FRAME = re.compile(r'^ *File "(.+)", line (\d+), in (\S+)$', re.MULTILINE)


def describe(error: BaseException, stage: str) -> Raised:
    bases = tuple(name for base in type(error).__mro__ for name in (base.__name__, class_name(base)))
    gist, further_lines = _split(error)
    return Raised(
        class_name(type(error)),
        bases,
        gist,
        further_lines,
        user_traceback(error),
        stage,
        _origin(error),
        no_room_in(_text(error)),
        _users_origin(error),
        _is_programs_own(error),
        raised_at=_users_line(error),
    )


def _users_origin(error: BaseException) -> str:
    """Returns the innermost function and statement of the user's that led to the exception."""
    inner = traceback.extract_tb(torch_compat.first_error(error).__traceback__)
    frames = [*_frames(error), *(inner if torch_compat.first_error(error) is not error else ())]
    last = next((frame for frame in reversed(frames) if is_users(frame.filename)), None)
    return f"{written_name(last)}: {last.line or ''}"[:_MAX_ORIGIN].rstrip(": ") if last else ""


def _is_programs_own(error: BaseException) -> bool:
    """Says whether a `raise` or an `assert` in the user's code raised it."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not is_users(last.tb_frame.f_code.co_filename):
        return False
    return last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def written_name(frame: traceback.FrameSummary) -> str:
    """Returns the function's name, also for the part that Dynamo resumes after a graph break."""
    return re.sub(r"^torch_dynamo_resume_in_|_at_\d+$", "", frame.name)


def _origin(error: BaseException) -> str:
    """Returns the statement that raised it, its function, and that one's caller, since helpers are shared."""
    frames = traceback.extract_tb(torch_compat.first_error(error).__traceback__)
    written = [
        frame
        for frame in frames
        if not (_is_generated(frame.filename) or frame.filename.startswith(_WORKER))
        and not is_test_runner(frame.filename)
    ]
    names = [written_name(frame) for frame in written[-2:]]
    return f"{' > '.join(names)}: {written[-1].line or ''}"[:_MAX_ORIGIN].rstrip(": ") if written else ""


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}\n{user_traceback(error)}".strip()


def class_name(kind: type) -> str:
    module = str(kind.__module__)
    own = module in ("builtins", "__main__") or module.startswith(CASE_MODULE_PREFIX)
    return kind.__qualname__ if own else f"{module}.{kind.__qualname__}"


def first_line(error: BaseException) -> str:
    return _split(error)[0]


def _split(error: BaseException) -> tuple[str, str]:
    """Returns the message's main line and its further lines, without torch's general advice."""
    error = torch_compat.onnx_cause(error)
    # The backend's name would make one fault look different at each stage of the compiler.
    text = re.sub(r"^backend=\S+ raised:\s*", "", _ADVICE.split(_text(error))[0].strip())
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.lstrip().startswith("Hint:")]
    if len(lines) > 1 and lines[1].lstrip().startswith("Explanation:"):
        # From 2.7, Dynamo's first line is only a category, which unrelated faults share.
        lines[:2] = [f"{lines[0]}:", lines[1].partition(":")[2].rpartition("): got ")[2]]
    complaint = next(filter(None, map(_COMPILERS_COMPLAINT.search, lines)), None)
    if complaint and lines[0].endswith("compile error"):
        # Every kernel that does not compile has this first line.
        lines[0] += f": {complaint[1]}"
    head = 2 if lines and lines[0].endswith(":") else 1
    # Triton's first lines give only a position in the kernel.
    gist = " ".join(filter(None, (*map(str.strip, lines[:head]), torch_compat.triton_complaint(error))))
    return _bounded(gist), _bounded("\n".join(lines[head:]))


def _bounded(text: str) -> str:
    rest = len(text) - _MAX_TEXT
    return f"{text[:_MAX_TEXT]} [{rest:,} characters left out]" if rest > 0 else text


def user_traceback(error: BaseException) -> str:
    return format_frames(_frames(error))


def _users_line(error: BaseException) -> str:
    """Returns the innermost line of the project's own code, or else of a package that it uses."""
    frames = [frame for frame in _frames(error) if is_users(frame.filename)]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return location(own[-1].filename, own[-1].lineno) if own else ""


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = [*traceback.extract_tb(error.__traceback__), *torch_compat.traced_frames(error)]
    # Export checks shapes once the trace is over, and only its message says which line fixed one.
    stack = _text(error).partition("User stack:")[2].partition("\n\n")[0]
    quoted = _QUOTED_FRAME.findall(stack)
    return frames + [traceback.FrameSummary(file, int(line), name) for file, line, name in quoted]


def format_frames(frames: list[traceback.FrameSummary], limit: int = _MAX_FRAMES) -> str:
    lines = [
        f"{location(frame.filename, frame.lineno)} in {frame.name}: {frame.line or ''}".rstrip(": ")
        for frame in frames
        if is_users(frame.filename)
    ]
    return "\n".join(list(dict.fromkeys(lines))[-limit:])


@functools.cache
def is_users(file: str) -> bool:
    """Says if a file is the program's or a library's: not torch's, Python's, pytest's or the worker's."""
    is_ours = _is_generated(file) or file.startswith((_WORKER, _TORCH)) or _TRITON in file
    return not (is_ours or is_standard_library(file) or is_test_runner(file))


def is_in_project(file: str) -> bool:
    return file.startswith(_root + os.sep)


def is_test_runner(file: str) -> bool:
    return any(f"{os.sep}{package}{os.sep}" in file for package in ("_pytest", "pluggy"))


def location(file: str, line: int | None) -> str:
    return f"{short_path(file)}:{line}"


def _is_generated(file: str) -> bool:
    return file.startswith(("<", os.environ.get("TORCHINDUCTOR_CACHE_DIR", "<")))


def is_standard_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) and "site-packages" not in file


def short_path(file: str) -> str:
    inside = file.rpartition(f"site-packages{os.sep}")[2]
    # Not the working folder, which a test may have changed.
    return inside.removeprefix(_root + os.sep)


def show_paths_from(root: str) -> None:
    global _root
    _root = root


def encodable(text: str) -> str:
    """Escapes lone surrogates, which JSON cannot carry to the host."""
    return text.encode(errors="backslashreplace").decode()


def _text(error: BaseException) -> str:
    try:
        return encodable(str(error))
    except Exception:  # noqa: BLE001 - the user's own __str__
        return "(its message cannot be printed)"
