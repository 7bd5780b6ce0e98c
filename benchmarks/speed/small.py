"""The measures of small programs, where starting and scheduling cells is most of the cost."""

import shutil
import statistics
import subprocess
import sys
import time

import psutil
from programs import KORNIA, PROGRAMS
from suite import PLAIN, TORCHCASE, Suite, row


def plain(root, rounds):
    suite = Suite(root, "plain")
    shutil.rmtree(suite.caches, ignore_errors=True)
    row("torchcase : plain suite, cold kernel cache", *suite.in_turns(TORCHCASE, PLAIN, 1))
    row("torchcase : plain suite, warm kernel cache", *suite.in_turns(TORCHCASE, PLAIN, rounds))
    row("The same with `-n 2` on both", *suite.in_turns([*TORCHCASE, "-n2"], [*PLAIN, "-n2"], rounds))


def library(root, rounds):
    modes = ["eager", "compile.aot_eager", "export.nonstrict"]
    suite = Suite(root, "library", modes=modes, programs=KORNIA, dependencies=["kornia"])
    row("20 kornia programs, torchcase : plain suite", *suite.in_turns(TORCHCASE, PLAIN, rounds))


def watch(root, rounds):
    programs = {"perceptron": PROGRAMS["perceptron"]}
    suite = Suite(root, "watch", modes=["eager", "compile.aot_eager"], programs=programs)
    (case,) = (suite.folder / "cases").iterdir()
    watcher = suite.start([*TORCHCASE, "--watch"], stdout=subprocess.PIPE, text=True)

    def until_the_verdict():
        started = time.perf_counter()
        verdict = next(line for line in watcher.stdout if line.startswith("in all:"))
        if verdict != "in all: 2 pass\n":
            sys.exit(verdict)
        return time.perf_counter() - started

    try:
        until_the_verdict()
        times = []
        for _ in range(3 * rounds):
            by_pytest = suite.seconds(PLAIN)
            case.write_text(case.read_text() + "# An edit.\n")
            times.append((by_pytest, until_the_verdict()))
    finally:
        watcher.terminate()
    row(
        "From saving a case to its verdict, plain suite : `--watch`",
        *map(statistics.median, zip(*times, strict=True)),
    )


def triton(root, rounds):
    medians, totals = [], []
    for mode in ("compile.inductor.triton", "compile.inductor"):
        suite = Suite(root, mode, modes=["eager", mode])
        shutil.rmtree(suite.caches, ignore_errors=True)
        totals.append(suite.seconds(TORCHCASE))
        medians.append(statistics.median(cell.duration for cell in suite.cells() if cell.mode == mode))
    row("A small cell with a cold kernel cache, emulated GPU : C++, median", *medians)
    row("The whole run of them", *totals)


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
    host = suite.start(TORCHCASE, stdout=subprocess.DEVNULL)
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


MEASURES = (plain, library, watch, triton, fresh, workers, start, memory)
