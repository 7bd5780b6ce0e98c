"""The CPU time of `torchcase run --tests` against plain pytest doing the same compiles on the same tests.

    python benchmarks/suite CHECKOUT --tests PATH [-k EXPRESSION] [--target GLOB --mode MODE...]

Run it with an interpreter that has the checkout's dependencies. Both sides start with empty caches.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from torchcase_reports.formats.results_file import read_results


def cpu_seconds(command, checkout, **variables):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    with tempfile.TemporaryDirectory() as caches:
        environment = {
            **os.environ,
            "TORCHINDUCTOR_CACHE_DIR": caches,
            "TORCHCASE_CACHE_DIR": caches,
            **variables,
        }
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=checkout, env=environment, capture_output=True, text=True
        )
    print(" ", *[line for line in done.stdout.splitlines() if " pass" in line][-1:], flush=True)
    return used() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--tests", action="append", required=True)
    parser.add_argument("-k", default="")
    parser.add_argument("--target", action="append", default=[])
    parser.add_argument("--mode", action="append", default=[])
    given = parser.parse_args()
    if bool(given.target) != bool(given.mode):
        parser.error("--target and --mode go together")

    options = [f"--{name}={one}" for name in ("tests", "target", "mode") for one in getattr(given, name)]
    # Given to the tests' own pytest, where it cannot match the name of a mode.
    ours = cpu_seconds(["torchcase", "run", *options, "--", "-k", given.k], given.checkout)
    plain = ["pytest", "-q", "--color=no", "--tb=no", "--no-header", *given.tests, "-k", given.k]
    path = os.pathsep.join(
        filter(None, (str(Path(__file__).parent.absolute()), os.environ.get("PYTHONPATH")))
    )
    plugin = {"PYTHONPATH": path, "PLAIN_TARGETS": " ".join(given.target)}
    theirs = sum(
        cpu_seconds([*plain, "-pplain_targets"], given.checkout, PLAIN_MODE=mode, **plugin)
        for mode in given.mode
    ) or cpu_seconds(plain, given.checkout)

    results = read_results(given.checkout / "torchcase-results" / "results.json")
    print(dict(Counter(f"{cell.mode} {cell.verdict}" for cell in results.cells)))
    print(f"torchcase {ours:.0f} CPU s, plain pytest {theirs:.0f} CPU s: {ours / theirs:.2f} times")


main()
