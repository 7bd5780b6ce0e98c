"""A folder of cases, and what it costs to run a command in it."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from programs import PROGRAMS

from torchcase_reports.formats.results_file import read_results

MODES = ["eager", "compile.aot_eager", "compile.inductor", "export.nonstrict"]
TORCHCASE = [sys.executable, "-m", "torchcase", "run"]
PLAIN = [sys.executable, "-m", "pytest", "-q", "-p", "no:torchcase", "plain_suite.py"]


def row(measure, first, second, unit="s"):
    print(f"| {measure} | {first:.2f} {unit} | {second:.2f} {unit} | {first / second:.2f} |", flush=True)


class Suite:
    def __init__(self, root, name, copies=1, modes=MODES, programs=PROGRAMS, dependencies=(), script=False):
        self.folder, self.caches = root / name, root / "caches"
        (self.folder / "cases").mkdir(parents=True, exist_ok=True)
        (self.folder / "pyproject.toml").touch()
        shutil.copy(Path(__file__).with_name("plain_suite.py"), self.folder)
        (self.folder / "modes.txt").write_text(" ".join(modes))
        settings = (f"dependencies = {list(dependencies)}", "[tool.torchcase]", f"modes = {modes}")
        lines = ("/// script", *settings, f"script = {str(script).lower()}", 'devices = ["cpu"]', "///")
        header = "".join(f"# {line}\n" for line in lines) + "import torch\n"
        for copy in range(copies):
            for program, body in programs.items():
                (self.folder / f"cases/{program}_{copy}.py").write_text(header + body)

    def environment(self, command):
        """Each way has its own kernel cache and its own TMPDIR, which holds the precompiled header."""
        cache = self.caches / ("torchcase" if "torchcase" in command and "pytest" not in command else "plain")
        cache.mkdir(parents=True, exist_ok=True)
        return {**os.environ, "TMPDIR": str(cache), "TORCHCASE_CACHE_DIR": str(cache)}

    def seconds(self, command, status=0):
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment(command), capture_output=True, text=True
        )
        if done.returncode != status:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - started

    def in_turns(self, first, second, rounds):
        times = [(self.seconds(first), self.seconds(second)) for _ in range(rounds)]
        return [statistics.median(column) for column in zip(*times, strict=True)]

    def start(self, command, **streams):
        return psutil.Popen(command, cwd=self.folder, env=self.environment(command), **streams)

    def costs(self, command):
        """CPU seconds, and the peak of MiB, of all its processes. A page that they share counts once."""
        before, peak = _children_seconds(), 0
        process = self.start(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(one.memory_full_info().pss for one in family))
            time.sleep(0.05)
        if process.returncode:
            sys.exit(f"{command} failed in {self.folder}")
        return _children_seconds() - before, peak / 2**20

    def costs_in_turns(self, first, second, rounds):
        """For CPU and for memory: the medians of the two commands."""
        costs = [(*self.costs(first), *self.costs(second)) for _ in range(rounds)]
        medians = [statistics.median(column) for column in zip(*costs, strict=True)]
        return medians[0::2], medians[1::2]

    def cells(self):
        return read_results(self.folder / "torchcase-results/results.json").cells


def _children_seconds():
    return sum(os.times()[2:4])
