"""Chooses the interpreters that cells run under, and gives each a label that identifies it across runs."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import DEFAULT_LABEL

# Reads the version without importing torch, which takes seconds.
_ASK_VERSION = (
    "import importlib.util as u, os, runpy, sys; del sys.path[0];"
    "folder = os.path.dirname(u.find_spec('torch').origin);"
    "print(runpy.run_path(os.path.join(folder, 'version.py'))['__version__'])"
)


@dataclass(frozen=True)
class Interpreter:
    """A Python that has torch."""

    label: str
    executable: Path
    # The arguments of `torchcase run` that select it again.
    flags: tuple[str, ...] = ()
    # Built only because a ciflow label names its release, so no other label's cells run on it.
    for_flows: bool = False


def choose_interpreters(
    pythons: Sequence[str], built: Sequence[Interpreter], label: str | None
) -> list[Interpreter]:
    """Returns the labelled interpreters of a run, by default the one that runs torchcase.

    `pythons` are from --python. `built` are the environments for --torch or for ciflow labels.
    """
    pythons = list(dict.fromkeys(pythons))
    chosen = list(built)
    for python in pythons:
        executable = find_executable(python)
        own = torch_version(executable) if len(pythons) + len(built) > 1 else DEFAULT_LABEL
        chosen.append(Interpreter(own, executable, ("--python", python)))
    if all(interpreter.for_flows for interpreter in chosen):
        chosen.insert(0, Interpreter(DEFAULT_LABEL, Path(sys.executable)))
    seen: Counter[str] = Counter()
    labelled = []
    for interpreter in chosen:
        name = interpreter.label
        if label:
            name = f"{label}-{name}" if len(chosen) > 1 else label
        seen[name] += 1
        labelled.append(replace(interpreter, label=f"{name}-{seen[name]}" if seen[name] > 1 else name))
    return labelled


def single_interpreter(python: str | None) -> Interpreter:
    return choose_interpreters([python] if python else [], [], None)[0]


def release_interpreter(version: str, executable: str | Path, for_flows: bool = False) -> Interpreter:
    """Returns the interpreter of an environment that was built for `--torch VERSION`."""
    return Interpreter(version, Path(executable), ("--torch", version), for_flows)


def find_executable(python: str) -> Path:
    found = shutil.which(os.path.expanduser(python))  # noqa: PTH111 - keeps a leading ./
    if found is None:
        raise UserError(f"--python {python}: no such program. Give the path of a Python that has torch.")
    # Not resolved: a virtual environment's python is a link to one that lacks its packages.
    return Path(found).absolute()


def torch_version(executable: Path) -> str:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    for flags in (["-E"], []):
        try:
            answer = subprocess.run(
                [executable, *flags, "-c", _ASK_VERSION], env=variables, capture_output=True, check=False
            )
        except OSError as error:
            raise UserError(f"--python {executable}: cannot run it: {error.strerror}.") from None
        if not answer.returncode:
            version = answer.stdout.decode(errors="replace").strip()
            # A local part or a packager's build number would make one release two labels.
            return re.sub(r"(\.post\d+)?(\+.*)?$", "", version, count=1)
    raise UserError(f"--python {executable}: it has no torch. Install torch there, or use --torch VERSION.")
