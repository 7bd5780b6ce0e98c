"""Times how soon `find` writes a failing case for each of some cases that are one change away from a bug.

python benchmarks/find/nearby.py CASE... [--seeds N...] [--time-limit SECONDS]
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TORCHCASE = (sys.executable, "-m", "torchcase")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", default=["1", "2", "3"])
    parser.add_argument("--time-limit", default="120")
    options = parser.parse_args()
    # A shell's background job ignores SIGINT, and so would each search.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for seed in options.seeds:
        for case in options.cases:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, case.name).write_bytes(case.read_bytes())
                print(
                    f"{case.name}, seed {seed}: {first_case(Path(folder), case.name, seed, options)}",
                    flush=True,
                )


def first_case(folder, name, seed, options):
    """Stops the search at its first case, and runs that."""
    command = [*TORCHCASE, "find", name, "-o", "found", "--seed", seed, "--time-limit", options.time_limit]
    started = time.monotonic()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as search:
        while search.poll() is None and not any(folder.glob("found/*.py")):
            time.sleep(0.2)
        seconds = time.monotonic() - started
        search.send_signal(signal.SIGINT)
    written = next(folder.glob("found/*.py"), None)
    if written is None:
        return "nothing"
    run = subprocess.run([*TORCHCASE, "run", written], cwd=folder, capture_output=True, check=False)
    title = written.read_text().partition("\n")[0].strip('"')
    return f"{'a failing case' if run.returncode == 1 else 'A CASE THAT DOES NOT FAIL'} after {seconds:.0f} s: {title}"


if __name__ == "__main__":
    main()
