"""shrinkray and torch's minifier, each with three times the seconds that `shrink` took."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
from buried import Program, lines_of_code

_FACTOR = 3
# What a user would type to reach the minifier: the program, compiled.
_DRIVER = """
import runpy, sys, torch
path, backend = sys.argv[1:]
torch.manual_seed(0)
names = runpy.run_path(path)
keywords = {key: True for key in ("fullgraph", "dynamic") if f"{key} = true" in open(path).read()}
compiled = torch.compile(names["model"], backend=backend, **keywords)
calls = names.get("calls", [names.get("args", ())])
for call in calls() if callable(calls) else calls:
    compiled(*call)
"""


def measure(program, folder):
    ours = json.loads((folder / f"{program.name}.shrink.json").read_text())
    wanted = program.findings(program.target)[0]
    work = folder / "rivals" / program.name
    return {
        "shrink": ours["lines"],
        "seconds": round(ours["seconds"]),
        **_shrinkray(program, wanted, _copy(program, work / "shrinkray"), ours["seconds"]),
        "minifier": _minifier(program, wanted, _copy(program, work / "minifier"), _FACTOR * ours["seconds"]),
    }


def _copy(program, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(program.path.parent / "nets", folder / "nets")
    return Path(shutil.copy(program.path, folder))


def _shrinkray(program, wanted, path, seconds):
    """It reduces one file, so the library stays as it is."""
    test = path.parent / "interesting.sh"
    check = shlex.join([sys.executable, __file__, path.name, json.dumps(wanted)])
    test.write_text(
        f"#!/bin/sh\nln -s {shlex.quote(str(path.parent))}/nets . && touch pyproject.toml && exec {check}\n"
    )
    test.chmod(0o755)
    options = ["--ui=basic", "--input-type=basename", "--assume-deterministic", "--no-llm", "--parallelism=2"]
    with _running(["shrinkray", *options, test, path], path.parent, {}):
        time.sleep(seconds)
        first = lines_of_code(path.read_text())
        time.sleep((_FACTOR - 1) * seconds)
        text = path.read_text()
    return {
        "before": lines_of_code(program.path.read_text()),
        "shrinkray": first,
        "shrinkray, longer": lines_of_code(text),
        "imports the library": "nets" in text,
    }


def _minifier(program, wanted, path, seconds):
    backend, deadline = program.mode.removeprefix("compile."), time.monotonic() + seconds
    variables = {
        "TORCHDYNAMO_REPRO_AFTER": "aot" if backend == "inductor" else "dynamo",
        "TORCHDYNAMO_REPRO_LEVEL": "2" if wanted[0] == "raises" else "4",
    }
    with _running([sys.executable, "-c", _DRIVER, path, backend], path.parent, variables) as process:
        process.wait()
    launcher = next(path.parent.rglob("minifier_launcher.py"), None)
    if launcher is None:
        return "wrote nothing to minify"
    with (
        _running([sys.executable, launcher], path.parent, {}) as process,
        contextlib.suppress(subprocess.TimeoutExpired),
    ):
        process.wait(deadline - time.monotonic())
    result = path.parent / "repro.py"
    took = seconds - (deadline - time.monotonic())
    return f"{lines_of_code(result.read_text())} lines in {took:.0f} s" if result.exists() else "no result"


@contextlib.contextmanager
def _running(command, folder, variables):
    environment = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), **variables}
    with (folder / "log.txt").open("a") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield process
        finally:
            if process.poll() is None:
                for one in (*psutil.Process(process.pid).children(recursive=True), process):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        one.kill()
                process.wait()


if __name__ == "__main__":
    name, wanted = sys.argv[1:]
    sys.exit(json.loads(wanted) not in Program(Path(name).resolve(), ()).findings(name))
