"""What an interpreter offers: its torch, a device, and the versions of some packages."""

from __future__ import annotations

import platform
from typing import Any

import torch

from ..protocol import Job
from ..run import devices


def gather(job: Job) -> dict[str, Any]:
    return {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": _versions(job.packages),
        "device_count": devices.activate(job.device),
    }


def _versions(names: list[str]) -> dict[str, str]:
    from importlib import metadata

    found = {}
    for name in names:
        try:
            # Before Python 3.10, the lookup does not treat `-` and `_` alike in every case.
            found[name] = metadata.version(name.replace("-", "_"))
        except metadata.PackageNotFoundError:
            continue
    return found
