"""How `torchcase report` scales: 100,000 tests against a baseline of the same size, beside 10,000.

Exits 1 if ten times the tests take more than twelve times as long, or need 1 GiB. Linux and macOS.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

SMALL, LARGE = 10_000, 100_000
MAX_RATIO, MAX_MIB = 12, 1024
REPEATS = 3
MODES = ("eager", "compile.eager", "compile.inductor", "export.strict", "export.nonstrict")


def messages(count: int, *, head: bool) -> Iterator[tuple[int, str]]:
    """One test in 50 fails on both sides, and one more in 50 only at the head, each in its own way."""
    for number in range(count):
        fails = number % 50 == 0 or (head and number % 50 == 1)
        yield number, f"output[{number}] differs in the tensor at 0x7f{head:d}0{number:08x}" if fails else ""


def write_cells(path: Path, count: int, *, head: bool) -> None:
    with path.open("w") as file:
        file.write('{"format": 1, "cells": [')
        for number, message in messages(count, head=head):
            case, mode = f"cases/area{number % 1000 // 5}/case{number // 5}.py", MODES[number % 5]
            cell = {"case": case, "mode": mode, "device": "cpu", "torch": "2.13.0", "duration": 0.5}
            cell |= {"verdict": "fail" if message else "pass", "rerun": f"torchcase run {case} --mode {mode}"}
            cell |= {"findings": [{"check": "values", "message": message}] if message else []}
            file.write(("," if number else "") + json.dumps(cell))
        file.write("]}")


def write_junit(path: Path, count: int, *, head: bool) -> None:
    with path.open("w") as file:
        file.write(f'<testsuites><testsuite name="pytest" tests="{count}">')
        for number, message in messages(count, head=head):
            failure = (
                f'<failure message="{message}">{"a line of traceback; " * 40}</failure>' if message else ""
            )
            file.write(
                f'<testcase classname="test_{number // 100}" name="test_{number}">{failure}</testcase>'
            )
        file.write("</testsuite></testsuites>")


def measure(folder: Path, count: int) -> tuple[float, float]:
    """CPU seconds and peak MiB of the whole command. CPU time is steady on a busy machine."""
    command = [sys.executable, "-m", "torchcase", "report", "head", "--base", "base"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        comment = process.stdout.read().decode()
        _, _, usage = os.wait4(process.pid, 0)
    expected = f"{count // 50} New Failures, {count // 50} Unrelated Failures"
    if expected not in comment:
        sys.exit(f"the report does not say {expected!r}:\n{comment[:300]}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    within = True
    for name, write in (("results.json", write_cells), ("JUnit XML", write_junit)):
        best = {}
        for count in (SMALL, LARGE):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder, "head"), count, head=True)
                write(Path(folder, "base"), count, head=False)
                best[count] = min(measure(Path(folder), count) for _ in range(REPEATS))
        ratio, memory = best[LARGE][0] / best[SMALL][0], best[LARGE][1]
        print(
            f"{name}: {SMALL:,} tests {best[SMALL][0]:.2f} s, {LARGE:,} tests {best[LARGE][0]:.2f} s, "
            f"ratio {ratio:.1f} (at most {MAX_RATIO}), peak {memory:.0f} MiB (under {MAX_MIB})"
        )
        within &= ratio <= MAX_RATIO and memory < MAX_MIB
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
