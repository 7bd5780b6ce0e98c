"""Times torchcase against a plain pytest suite and against a fresh interpreter for each cell.

python benchmarks/speed [MEASURE...]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from programs import PROGRAMS

from torchcase_reports.formats.results_file import read_results

MODES = ["eager", "compile.aot_eager", "compile.inductor", "export.nonstrict"]
TORCHCASE = [sys.executable, "-m", "torchcase", "run"]
PLAIN = [sys.executable, "-m", "pytest", "-q", "-p", "no:torchcase", "plain_suite.py"]


class Suite:
    def __init__(self, root, name, copies=1, modes=MODES):
        self.folder, self.caches = root / name, root / "caches"
        (self.folder / "cases").mkdir(parents=True)
        (self.folder / "pyproject.toml").touch()
        shutil.copy(Path(__file__).with_name("plain_suite.py"), self.folder)
        header = (
            f'# /// script\n# [tool.torchcase]\n# modes = {modes}\n# devices = ["cpu"]\n# ///\nimport torch\n'
        )
        for copy in range(copies):
            for program, body in PROGRAMS.items():
                (self.folder / f"cases/{program}_{copy}.py").write_text(header + body)

    def environment(self, command):
        """Each way has its own kernel cache and its own TMPDIR, which holds the precompiled header."""
        cache = self.caches / ("torchcase" if "torchcase" in command[:3] else "plain")
        cache.mkdir(parents=True, exist_ok=True)
        return {**os.environ, "TMPDIR": str(cache), "TORCHCASE_CACHE_DIR": str(cache)}

    def seconds(self, command):
        started = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment(command), capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
        return time.perf_counter() - started

    def in_turns(self, first, second, rounds):
        times = [(self.seconds(first), self.seconds(second)) for _ in range(rounds)]
        return [statistics.median(column) for column in zip(*times, strict=True)]

    def cells(self):
        return read_results(self.folder / "torchcase-results/results.json").cells


def row(measure, first, second, unit="s"):
    print(f"| {measure} | {first:.2f} {unit} | {second:.2f} {unit} | {first / second:.2f} |", flush=True)


def plain(root, rounds):
    suite = Suite(root, "plain")
    shutil.rmtree(suite.caches, ignore_errors=True)
    row("torchcase : plain suite, cold kernel cache", *suite.in_turns(TORCHCASE, PLAIN, 1))
    row("torchcase : plain suite, warm kernel cache", *suite.in_turns(TORCHCASE, PLAIN, rounds))
    row("The same with `-n 2` on both", *suite.in_turns([*TORCHCASE, "-n2"], [*PLAIN, "-n2"], rounds))


def fresh(root, rounds):
    suite = Suite(root, "fresh")
    for cache in ("cold", "warm"):
        if cache == "cold":
            shutil.rmtree(suite.caches, ignore_errors=True)
        suite.seconds(TORCHCASE)
        cells = suite.cells()
        alone = sum(suite.seconds([sys.executable, "plain_suite.py", cell.case, cell.mode]) for cell in cells)
        row(
            f"Fresh interpreters : torchcase's cells, {cache} kernel cache",
            alone,
            sum(c.duration for c in cells),
        )


def workers(root, rounds):
    suite = Suite(root, "workers", copies=4)
    suite.seconds([*TORCHCASE, "-k", "_0"])
    row(
        f"One worker : `-n 2`, {len(PROGRAMS) * 16} cells", *suite.in_turns(TORCHCASE, [*TORCHCASE, "-n2"], 1)
    )


def start(root, rounds):
    suite = Suite(root, "start", modes=["eager"])
    one = [*TORCHCASE, "cases/pointwise_0.py"]
    row(
        "One eager case : `import torch`",
        *suite.in_turns(one, [sys.executable, "-c", "import torch"], 3 * rounds),
    )
    large, small = (Suite(root, f"collect{copies}", copies) for copies in (500, 50))
    row(
        "Collecting 10,000 cases : 1,000",
        *(s.seconds([*TORCHCASE, "--collect-only"]) for s in (large, small)),
    )


def memory(root, rounds):
    peaks = [_peak_memory(Suite(root, f"memory{copies}", copies, ["export.nonstrict"])) for copies in (50, 5)]
    row("Peak memory of host and servers, 2,000 cells : 200", *peaks, unit="MiB")


def _peak_memory(suite):
    host = psutil.Popen(
        TORCHCASE, cwd=suite.folder, env=suite.environment(TORCHCASE), stdout=subprocess.DEVNULL
    )
    lasting, peak = set(), 0
    while host.poll() is None:
        try:
            family = {host, *host.children(recursive=True)}
            # A cell's own process is gone by the next look.
            peak, lasting = max(peak, sum(each.memory_info().rss for each in family & lasting)), family
        except psutil.Error:
            continue
        time.sleep(0.5)
    return peak / 2**20


def main():
    measures = {measure.__name__: measure for measure in (plain, fresh, workers, start, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures), help=", ".join(measures))
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")
    options = parser.parse_args()
    print("| Measure | First | Second | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for name in options.measures:
            measures[name](Path(root), options.rounds)


main()
