"""The worker's entry point, which the host starts by path under the interpreter being tested.

`serve FD` is a fork server, `job FOLDER` and `debug FOLDER` run one job, and `confine` only tries whether
this system can confine a worker.
"""

import gc
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

PACKAGE = "_torchcase_worker"


def _load(name: str) -> Any:
    return importlib.import_module(f"{PACKAGE}.{name}")


def main(role: str, argument: str = "") -> None:
    # Expose this package alone: the host's site-packages would bring the host's torch with it.
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    del sys.argv[1:]

    _load("process.confinement").confine_if_asked()
    if role == "confine":
        # The host only wants to know that it can be done.
        return
    if role != "debug":
        _load("process.reaper").supervise(private_fds=[int(argument)] if role == "serve" else [])
    _load("process.other_commit").install()
    _load("process.kernel_cache").configure()
    if role == "serve":
        # Imports make little garbage, and looking for it takes a fifth of their time.
        gc.disable()
        server = _load("process.server")
        gc.freeze()
        gc.enable()
        server.serve(int(argument))
    else:
        _load("process.job_process").run_job(Path(argument))


if __name__ == "__main__":
    main(*sys.argv[1:])
