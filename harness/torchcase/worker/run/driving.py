"""Sets up what every driver needs, runs the driver, and adds to its answer what happened to the process.

The drivers are `declared.py`, `script.py` and `suite_session.py`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from io import BufferedRandom

import torch

from .. import torch_compat
from ..emulation.gpu import EmulatedGpu
from ..protocol.answer import Answer
from ..protocol.jobs import ProgramJob
from ..record import cost
from ..record.progress import Progress
from ..record.recorder import Recorder
from ..record.tensors import TensorStore
from . import devices, modes, monkeypatches
from .context import RunContext

if sys.platform == "linux":
    import resource


def run_program(
    job: ProgramJob, tensor_file: BufferedRandom, progress: Progress, drive: Callable[[RunContext], Answer]
) -> Answer:
    if job.rank and job.device != "cpu":
        devices.select_for_rank(job.device, job.rank.index)
    devices.activate(job.device)
    allocations = torch_compat.allocation_count(job.device)
    cost.start()
    kernels = torch_compat.kernel_count()
    modes.require_needs(job, {})
    wants_gpu = job.interprets_triton or job.recipe.emulates_gpu
    gpu = EmulatedGpu(job, progress) if wants_gpu and torch_compat.CAN_EMULATE_GPU else None
    modes.configure(job)
    # Unlike `.to(device)`, this reaches plain tensor attributes and tensors made during a call. A project's
    # tests place their tensors themselves.
    if job.device != "cpu" and not job.suite:
        torch.set_default_device(job.device)
    if job.device != "cpu" and job.variant.dirty_memory:
        devices.DirtyMemory().__enter__()
    on_error: Callable[[BaseException], None] | None = None
    if job.foreground:
        # Imported on demand, since pdb costs every cell time.
        from .debugger import post_mortem

        on_error = post_mortem
    store, variables = TensorStore(tensor_file), _torch_variables()
    if job.variant.operator_range or job.variant.transcribes or job.variant.logs_operators:
        # Imported on demand, so that only `locate`, `shrink` and `find` pay for it.
        from .exploring import with_exploring

        drive = with_exploring(drive)
    recorder = Recorder(job, store, progress, on_error)
    sorts = torch_compat.intercept_sorts(job.variant.orders_ties)
    answer = drive(RunContext(job, recorder, progress, on_error))
    if gpu and gpu.refusal:
        # Its calls show the refusal as an exception. Only its stray accesses still count.
        return Answer(unsupported=gpu.refusal, emulation=gpu.record)
    if gpu:
        answer.emulation = gpu.record
    answer.process.has_rounded = recorder.has_rounded
    answer.process.generated_sort = bool(sorts)
    allocated = torch_compat.allocation_count(job.device) > allocations
    returned_one = torch.device(job.device).type in store.devices
    answer.process.reached_device = job.device == "cpu" or allocated or returned_one
    answer.process.vector_isa = None if job.recipe.is_eager else torch_compat.inductor_isa()
    answer.process.kernels_flush = bool(answer.process.vector_isa) and torch_compat.KERNELS_MAY_FLUSH
    answer.process.sets_variables = not job.suite and _torch_variables() != variables
    if job.recipe.is_eager and not job.suite:
        answer.process.replaced = answer.process.replaced or monkeypatches.first_patched()
    answer.process.imported_compiler = "torch._dynamo" in sys.modules
    answer.process.peak_memory = _peak_memory()
    answer.process.compile_seconds = cost.Totals.seconds
    answer.process.graph_nodes = cost.Totals.graph_nodes
    answer.process.kernels = max(0, torch_compat.kernel_count() - kernels)
    return answer


def _torch_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(("TORCH", "PYTORCH", "AOT"))}


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 if sys.platform == "linux" else 0
