"""Finds and runs the installers, uv and conda, and tells the user what is taking the time."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from torchcase_reports.errors import UserError

# These would point an installer, or the new interpreter, at the host's packages.
_HOST_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON")
_HEARTBEAT_SECONDS = 15
_SHOWN_LINES = 15


class ToolFailure(UserError):
    """An installer failed. The message is the end of what it printed."""


def say(message: str) -> None:
    print(f"torchcase: {message}", file=sys.stderr, flush=True)


def run_tool(command: Sequence[str | Path], cwd: Path | None = None, stdin: str = "") -> str:
    """Runs a command apart from the host's packages, and returns its stdout."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOST_VARIABLES}
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, cwd=cwd, env=environment | {"NO_COLOR": "1"}, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise ToolFailure(f"cannot start {command[0]}: {error.strerror}") from None
    with process:
        try:
            output, errors = _wait(process, stdin.encode(), Path(command[0]).name)
        finally:
            process.kill()
    if process.returncode:
        lines = (errors.strip() or output.strip()).splitlines() or [f"exit status {process.returncode}"]
        raise ToolFailure("\n".join(f"  {line}" for line in lines[-_SHOWN_LINES:]))
    return output


def _wait(process: subprocess.Popen[bytes], stdin: bytes, name: str) -> tuple[str, str]:
    waited = 0
    while True:
        try:
            output, errors = process.communicate(None if waited else stdin, _HEARTBEAT_SECONDS)
            return output.decode(errors="replace"), errors.decode(errors="replace")
        except subprocess.TimeoutExpired:
            waited += _HEARTBEAT_SECONDS
            say(f"{name} is still working ({waited} s)")


def uv_program() -> str:
    try:
        from uv import find_uv_bin

        return find_uv_bin()
    except (ImportError, FileNotFoundError):
        if found := shutil.which("uv"):
            return found
        raise UserError("--torch needs uv, which is not installed. Run `pip install uv`.") from None


def conda_program() -> str:
    # A shell that was set up for conda has a function of that name, and the program's path in a variable.
    names = ("micromamba", os.environ.get("MAMBA_EXE"), "mamba", "conda", os.environ.get("CONDA_EXE"))
    for name in names:
        if name and (found := shutil.which(name)):
            return found
    raise UserError(
        "the conda provider needs micromamba, mamba or conda on PATH. Install one, or use --provider uv."
    )


def python_in(folder: Path) -> Path:
    if os.name != "nt":
        return folder / "bin" / "python"
    return folder / ("python.exe" if (folder / "conda-meta").is_dir() else "Scripts/python.exe")


def site_packages(folder: Path) -> Path:
    script = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return Path(run_tool([python_in(folder), "-I", "-X", "utf8", "-c", script]).strip())
