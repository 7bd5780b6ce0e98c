"""Times torchcase against a plain pytest suite and against a fresh interpreter for each cell.

python benchmarks/speed [MEASURE...]
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from programs import ENCODER, KORNIA, LARGE_MODEL, PROGRAMS, many_calls
from suite import PLAIN, TORCHCASE, Suite


def row(measure, first, second, unit="s"):
    print(f"| {measure} | {first:.2f} {unit} | {second:.2f} {unit} | {first / second:.2f} |", flush=True)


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


def model(root, rounds):
    suite = Suite(root, "model", modes=["eager", "compile.inductor"], programs={"large": LARGE_MODEL})
    script = [sys.executable, "plain_suite.py", "cases/large_0.py", "compile.inductor", "eager"]
    tolerances = {"the script's tolerance": "tolerance = { rtol = 1e-3, atol = 1e-3 }", "no `tolerance`": ""}
    for name, setting in tolerances.items():
        (suite.folder / "pyproject.toml").write_text(f"[tool.torchcase]\n{setting}")
        if setting:
            suite.in_turns(TORCHCASE, script, 1)
        seconds, memory = suite.costs_in_turns(TORCHCASE, script, rounds)
        row(f"25M parameters under Inductor with {name}, CPU, torchcase : plain script", *seconds)
        row("The same, peak memory", *memory, unit="MiB")


def encoder(root, rounds):
    suite = Suite(root, "encoder", modes=["eager", "compile.inductor"], programs={"encoder": ENCODER})
    script = [sys.executable, "plain_suite.py", "cases/encoder_0.py", "compile.inductor", "eager"]
    # The first round fills the kernel caches.
    suite.in_turns(TORCHCASE, script, 1)
    row(
        "An 8-layer Transformer encoder, torchcase : plain script", *suite.in_turns(TORCHCASE, script, rounds)
    )


def calls(root, rounds):
    programs = {f"calls{count}": many_calls(count) for count in (1, 1000, 10_000)}
    suite = Suite(root, "calls", modes=["eager", "compile.aot_eager"], programs=programs)
    one, some, many = ([*TORCHCASE, f"cases/{name}_0.py"] for name in programs)
    (most, least), memory = suite.costs_in_turns(many, one, rounds)
    (fewer, also_least), _ = suite.costs_in_turns(some, one, rounds)
    row("10,000 tiny calls : one, CPU", most, least)
    row("The same, peak memory", *memory, unit="MiB")
    row("CPU beyond one call's, 10,000 calls : 1,000", most - least, fewer - also_least)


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


def main():
    measures = {
        measure.__name__: measure
        for measure in (plain, library, watch, model, encoder, calls, triton, fresh, workers, start, memory)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures), help=", ".join(measures))
    parser.add_argument("--rounds", type=int, default=3, help="the median of this many is shown")
    options = parser.parse_args()
    print("| Measure | First | Second | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for name in options.measures:
            measures[name](Path(root), options.rounds)


main()
