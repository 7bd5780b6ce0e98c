"""Runs `repro` scripts with their fault and with it fixed, and prints each one's two exit statuses.

A script starts itself again for each side. All of those processes are forked from this one, since fresh
interpreters would take minutes.
"""

import json
import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path

import torch

# No pool of threads survives a fork.
torch.set_num_threads(1)
torch.compile(lambda v: v + 1, backend="aot_eager")(torch.ones(1))
torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
torch._dynamo.reset()
real_run = subprocess.run


def run(script, variables):
    os.environ.update(variables)
    with Path(f"{script}.log{os.environ['FIXED']}").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.path.insert(0, "")
    runpy.run_path(script, run_name="__main__")


def status(script, variables):
    process = multiprocessing.get_context("fork").Process(target=run, args=(script, variables))
    process.start()
    process.join()
    return process.exitcode


def run_or_fork(command, **options):
    is_a_side = "REPRO_SIDE" in (options.get("env") or {}) and command[-1] in scripts
    return status(command[-1], options["env"]) if is_a_side else real_run(command, **options)


subprocess.run = run_or_fork
scripts = sys.argv[1:]
print(json.dumps({one: [status(one, {"FIXED": fixed}) for fixed in ("", "1")] for one in scripts}))
