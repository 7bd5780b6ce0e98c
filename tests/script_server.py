"""Runs the scripts that `repro` writes. A new interpreter would need five seconds to compile anything.

This file is also the server: a process that has warmed torch up, and forks for each script.
"""

import gc
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Ended:
    status: int
    # Its stdout and stderr.
    output: str


class ScriptServer:
    def __init__(self, variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], env=os.environ | variables, **pipes
        )

    def run(self, script, folder, **variables):
        """As `python SCRIPT` in that folder, on a machine without torchcase."""
        with tempfile.NamedTemporaryFile("r", errors="replace") as log:
            print(
                json.dumps([str(script), str(folder), variables, log.name]),
                file=self._process.stdin,
                flush=True,
            )
            return Ended(int(self._process.stdout.readline()), log.read())

    def close(self):
        self._process.communicate()


def _serve():
    sys.modules["torchcase"] = sys.modules["torchcase_reports"] = None
    _warm_up()
    forking = multiprocessing.get_context("fork")
    multiprocessing.get_context = lambda method=None: forking
    for request in sys.stdin:
        print(_status_of(*json.loads(request)), flush=True)


def _status_of(*request):
    process = multiprocessing.get_context().Process(target=_run, args=request)
    process.start()
    process.join()
    return process.exitcode


def _warm_up():
    gc.disable()
    import torch._dynamo
    import torch._inductor.config

    # No pool of threads survives a fork.
    torch.set_num_threads(1)
    torch._inductor.config.compile_threads = 1
    _use_graph_caches(False)
    torch.compile(lambda x: x + 1)(torch.ones(1, requires_grad=True)).backward()
    torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    # A child's collector would otherwise touch, and so copy, every page of the heap.
    gc.freeze()
    gc.enable()


def _use_graph_caches(is_on):
    import torch._functorch.config

    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = is_on


def _run(script, folder, variables, log):
    with Path(log).open("a") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    os.chdir(folder)
    # A script may run pytest, which would load torchcase's plugin.
    os.environ.update(variables, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="xdist.plugin")
    sys.argv[:] = [script]
    sys.path.insert(0, str(Path(script).parent))

    def run_or_fork(command, real=subprocess.run, **options):
        # A script with hooks starts itself again for each side.
        is_a_side = "REPRO_SIDE" in (options.get("env") or {}) and command[-1] == script
        return _status_of(script, folder, options["env"], log) if is_a_side else real(command, **options)

    subprocess.run = run_or_fork
    # A graph cache would hand a faulty run's code to a sound one. A script for that cache starts it empty.
    _use_graph_caches("TORCHINDUCTOR_CACHE_DIR" in Path(script).read_text())
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        sys.exit(1)


if __name__ == "__main__":
    _serve()
