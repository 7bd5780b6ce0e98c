"""What an interpreter offers: its torch, a device, and the versions of some packages."""

from __future__ import annotations

import platform

import torch

from ..protocol import Facts, Job
from ..run import devices


def gather(job: Job) -> Facts:
    return Facts(
        torch=str(torch.__version__),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
        packages=_versions(job.packages),
        device_count=devices.activate(job.device),
    )


def _versions(names: tuple[str, ...]) -> dict[str, str]:
    from importlib import metadata

    found = {}
    for name in names:
        try:
            # Before Python 3.10, the lookup does not treat `-` and `_` alike in every case.
            found[name] = metadata.version(name.replace("-", "_"))
        except metadata.PackageNotFoundError:
            continue
    return found
