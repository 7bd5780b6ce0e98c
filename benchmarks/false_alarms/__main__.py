"""Counts alarms on healthy programs that nobody here wrote, for torchcase and for `assert_close`.

python benchmarks/false_alarms FOLDER [SOURCE...] [--python EXE] [--seed N] [--mode MODE]
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from torchcase.execute.toolchain import worker_environment
from torchcase_reports.formats.results_file import read_results

HERE = Path(__file__).resolve().parent
SOURCES = ("exportdb", "opinfo", "modules", "architectures")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the cases and results are written")
    parser.add_argument("sources", nargs="*", default=SOURCES, help=", ".join(SOURCES))
    parser.add_argument("--python", default=sys.executable, help="needs expecttest, and transformers or timm")
    parser.add_argument("--seed", default="0", help="draws the operator and module samples")
    parser.add_argument("--skip-naive", action="store_true", help="leave out assert_close")
    parser.add_argument("--mode", help="runs this mode alone, and lists the cells that do not pass")
    options = parser.parse_args()
    folder = options.folder.resolve()
    subprocess.run([options.python, HERE / "programs.py", folder, options.seed, *options.sources], check=True)
    if options.mode:
        for source in options.sources:
            list_one_mode(folder, source, options)
        return
    rows = [measure(folder, source, options) for source in options.sources]
    print(
        "\n| Source | Programs | Cells | torchcase alarms | Shown by a plain script | `assert_close` alarms | Only `assert_close` |"
    )
    print("|---|---|---|---|---|---|---|")
    print("\n".join(f"| {' | '.join(map(str, row))} |" for row in rows))


def run_cells(folder, source, python, *more):
    out = folder / f"{source}-results"
    run = [sys.executable, "-m", "torchcase", "run", source, "--python", python, "--out", out, *more]
    subprocess.run(run, cwd=folder, check=False)
    return out, [cell for cell in read_results(out / "results.json").cells if cell.mode != "eager"]


def list_one_mode(folder, source, options):
    """For a mode whose alarms no plain script can confirm here, such as the emulated GPU."""
    _, cells = run_cells(folder, source, options.python, "--mode", options.mode)
    print(f"{source}: {dict(Counter(cell.verdict for cell in cells))}")
    for cell in cells:
        if cell.verdict != "pass":
            print(f"  {cell.case}: {cell.verdict}: {cell.reason or cell.findings[0].message}")


def measure(folder, source, options):
    out, cells = run_cells(folder, source, options.python)
    ours = {(cell.case, cell.mode) for cell in cells if cell.verdict != "pass"}
    counts = source, len({cell.case for cell in cells}), len(cells), len(ours)
    if options.skip_naive:
        return *counts, "-", "-", "-"
    listing = out / "cells.json"
    listing.write_text(json.dumps([[cell.case, cell.mode] for cell in cells]))
    naive = subprocess.run(
        [options.python, HERE / "naive.py", listing],
        cwd=folder,
        env=worker_environment(Path(options.python), {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        check=True,
    )
    theirs = set(map(tuple, json.loads(naive.stdout.splitlines()[-1])))
    (out / "naive.json").write_text(json.dumps(sorted(theirs)))
    shown = sum(_shows_in_a_plain_script(folder, case, mode, options.python) for case, mode in sorted(ours))
    return *counts, shown, len(theirs), len(theirs - ours)


def _shows_in_a_plain_script(folder, case, mode, python):
    script = Path(folder, case).with_name(f"_{Path(case).stem}.py")
    repro = [
        sys.executable,
        "-m",
        "torchcase",
        "repro",
        f"{case}::{mode}-cpu",
        "--python",
        python,
        "-o",
        script,
        "--force",
    ]
    return subprocess.run(repro, cwd=folder, check=False).returncode == 0


main()
