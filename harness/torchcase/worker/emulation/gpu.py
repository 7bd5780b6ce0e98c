"""The GPU that a job pretends to have. It counts the launches, and remembers what it could not do."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from .. import torch_compat
from ..import_hook import when_imported
from ..protocol.emulation import Emulation, StrayAccess
from ..protocol.jobs import ProgramJob
from ..record.progress import Progress
from .budget import Budget
from .errors import CannotEmulate, DeviceAssert, LaunchError


class EmulatedGpu:
    """Stands in for the GPU in one process, for good."""

    def __init__(self, job: ProgramJob, progress: Progress) -> None:
        self.record = Emulation()
        # The first reason why the run needs a real GPU. The program may have caught the exception.
        self.refusal = ""
        self._budget = Budget(job.timeout)
        self._progress = progress
        # Apart from the user's own cache, where a real GPU would find the stand-in's autotuning results.
        os.environ["TRITON_CACHE_DIR"] = str(Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "triton-emulated"))
        when_imported("triton", lambda _: torch_compat.install_triton_driver(self._launcher, self.refuse))
        if job.recipe.emulates_gpu:
            torch_compat.generate_cuda_code(self.refuse)

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise CannotEmulate(reason)

    def _launcher(self, name: str, code: str, signature: dict[str, Any]) -> Callable[..., None]:
        # Imported on demand, since only this needs NumPy.
        from .launch import Kernel

        kernel = Kernel(name, code, signature)

        def launch(grid: Sequence[int], arguments: Sequence[Any]) -> None:
            self.record.launches += 1
            try:
                with torch_compat.without_overrides():
                    kernel.launch(grid, arguments, self._budget, self._note_stray)
            except (DeviceAssert, LaunchError):
                raise
            except CannotEmulate as limit:
                self.refuse(f"{name}: {limit}")
            except Exception as error:  # noqa: BLE001 - our own fault must not pass for the kernel's
                self.refuse(f"{name}: the interpreter failed with {type(error).__name__}: {error}")

        return launch

    def _note_stray(self, stray: StrayAccess) -> None:
        seen = {(known.kernel, known.action, known.argument) for known in self.record.strays}
        if (stray.kernel, stray.action, stray.argument) not in seen:
            now = self._progress
            self.record.strays.append(replace(stray, call=now.call, stage=now.stage, site=now.site))
