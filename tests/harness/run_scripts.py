"""Runs scripts with and without their planted bug, and prints how each ended.

Each is forked from one process that has imported torch, since fresh interpreters would take minutes.
"""

import json
import multiprocessing
import os
import runpy
import sys
import traceback

import torch
import torch._dynamo

sys.modules["torchcase"] = sys.modules["torchcase_reports"] = None
torch.set_num_threads(1)
torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
torch._dynamo.reset()
torch._dynamo.utils.counters.clear()
forking = multiprocessing.get_context("fork")
multiprocessing.get_context = lambda method=None: forking


def run(script, planted):
    with open(f"{script}.{planted}.log", "w") as log:  # noqa: PTH123
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ["PLANTED"] = planted
    sys.path.insert(0, "")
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
