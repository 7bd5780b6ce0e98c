"""Sets a process up as one rank of several: torchrun's variables, and a count of its collectives."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

import torch

from .. import torch_compat
from ..protocol.files import COLLECTIVES_FILE
from ..protocol.jobs import Job

_COUNT_EVERY_SECONDS = 0.1


def join(job: Job, folder: Path) -> None:
    assert job.rank is not None
    index, count = str(job.rank.index), str(job.rank.count)
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(
        dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), index),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), count),
        **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME"), loopback),
        **dict.fromkeys(("GROUP_RANK", "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS"), "0"),
        GROUP_WORLD_SIZE="1",
        ROLE_NAME="default",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(job.rank.port),
        TORCHELASTIC_RUN_ID="none",
        # There is no agent, so rank 0 holds the store.
        TORCHELASTIC_USE_AGENT_STORE="False",
    )
    if job.rank.count > 1 and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)
    threading.Thread(target=_count_collectives, args=(folder / COLLECTIVES_FILE,), daemon=True).start()


def wait_for_the_others() -> NoReturn:
    """Sleeps until the host ends all ranks. One that left would break the others' connections or store."""
    while True:
        time.sleep(3600)


def _count_collectives(file: Path) -> None:
    """Keeps writing the counts to a file. They tell the rank that hangs from those that wait for it."""
    written: dict[str, int] = {}
    while True:
        time.sleep(_COUNT_EVERY_SECONDS)
        if (counts := {**written, **torch_compat.collectives_started()}) != written:
            draft = file.with_suffix(".part")
            draft.write_text(json.dumps(counts))
            draft.replace(file)
            written = counts
