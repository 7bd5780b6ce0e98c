"""Answers an `InfoJob` with what this interpreter has: its torch, a device, and some packages' versions."""

from __future__ import annotations

import contextlib
import platform
import sys
from typing import Any

import torch

from ..protocol.interpreter import InterpreterInfo
from ..protocol.jobs import InfoJob
from ..run import devices


def gather(job: InfoJob) -> InterpreterInfo:
    installed = _installed(job.packages)
    return InterpreterInfo(
        torch=str(torch.__version__),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
        packages={name: package.version for name, package in installed.items()},
        modules={name: _modules(name, package) for name, package in installed.items()},
        device_count=devices.activate(job.device),
    )


def _installed(names: tuple[str, ...]) -> dict[str, Any]:
    from importlib import metadata

    found = {}
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            # Before Python 3.10, the lookup does not treat `-` and `_` alike in every case.
            found[name] = metadata.distribution(name.replace("-", "_"))
    return found


def _modules(name: str, package: Any) -> tuple[str, ...]:
    """Lists what a package may be imported as. An editable install with no files goes by its name."""
    paths = (package.read_text("RECORD") or "").splitlines()
    names = {path.partition("/")[0].partition(".")[0] for path in paths}
    names |= {name.replace("-", "_"), *(package.read_text("top_level.txt") or "").split()}
    return tuple(sorted(one for one in names if one.isidentifier() and one not in sys.modules))
