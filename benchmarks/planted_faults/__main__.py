"""Plants faults in a program's output, gradient and state, and counts those that torchcase finds.

python benchmarks/planted_faults FOLDER [--sample N] [--seed N] [-n WORKERS]
"""

import argparse
import subprocess
import sys
from pathlib import Path

from grid import FAULTS, variants

from torchcase_reports.formats.results_file import read_results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the cases and results")
    parser.add_argument("--sample", type=int, help="run only this many variants")
    parser.add_argument("--seed", type=int, default=0, help="draws the sample")
    parser.add_argument("-n", default="0", help="workers")
    options = parser.parse_args()
    chosen = variants(options.sample, options.seed)
    (options.folder / "cases").mkdir(parents=True)
    (options.folder / "pyproject.toml").touch()
    for variant in chosen:
        variant.write(options.folder / "cases")
    with (options.folder / "run.log").open("w") as log:
        run = [sys.executable, "-m", "torchcase", "run", "-n", options.n]
        subprocess.run(run, cwd=options.folder, stdout=log, check=False)
    results = read_results(options.folder / "torchcase-results/results.json")
    cells = {Path(cell.case).stem: cell for cell in results.cells if cell.mode != "eager"}
    wrong = [variant for variant in chosen if not variant.is_judged_rightly(cells[variant.name])]
    print("| Fault | Variants | Judged rightly |\n|---|---|---|")
    for fault in FAULTS:
        count, missed = (sum(one.fault == fault for one in group) for group in (chosen, wrong))
        print(f"| {fault} | {count} | {count - missed} |")
    for variant in wrong:
        cell = cells[variant.name]
        print(
            variant.name, cell.verdict, *(found.check for found in cell.findings), *cell.warnings, cell.reason
        )
    return 1 if wrong else 0


sys.exit(main())
