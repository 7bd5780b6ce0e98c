"""Runs scripts with and without their planted bug, and prints how each ended.

Each is forked from one process that has warmed torch up, since fresh interpreters would take minutes.
"""

import json
import multiprocessing
import os
import runpy
import sys
import traceback
from pathlib import Path

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config

sys.modules["torchcase"] = sys.modules["torchcase_reports"] = None
# No pool of threads survives a fork.
torch.set_num_threads(1)
torch._inductor.config.compile_threads = 1
torch.compile(lambda x: x + 1)(torch.ones(1, requires_grad=True)).backward()
torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
torch._dynamo.reset()
torch._dynamo.utils.counters.clear()
forking = multiprocessing.get_context("fork")
multiprocessing.get_context = lambda method=None: forking


def run(script, planted):
    with Path(f"{script}.{planted}.log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ["PLANTED"] = planted
    sys.path.insert(0, "")
    # A graph cache would hand the faulty run's code to the sound one. A script for that cache starts it empty.
    has_own_cache = "TORCHINDUCTOR_CACHE_DIR" in Path(script).read_text()
    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = has_own_cache
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        sys.exit(1)


def status(script, planted):
    process = forking.Process(target=run, args=(script, planted))
    process.start()
    process.join()
    return process.exitcode


print(json.dumps({script: [status(script, "yes"), status(script, "no")] for script in sys.argv[1:]}))
