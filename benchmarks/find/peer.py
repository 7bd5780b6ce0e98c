"""Runs `find --operators '*'` and NNSmith in Inductor, for the same CPU time on the same torch.

python benchmarks/find/peer.py FOLDER [--python EXE] [--seconds N] [--seed N]

That interpreter must import an NNSmith with the backend `pt2`, which its release 0.1.0 lacks. Both leave what
they report in FOLDER, to be read: neither count of reports is a count of distinct bugs.
"""

import argparse
import re
import resource
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--seconds", default="600", help="find's time limit, with one process")
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)

    def output_of(*command):
        done = subprocess.run(command, cwd=options.folder, stdout=subprocess.PIPE, text=True, check=False)
        return done.stdout

    search = ("--operators", "*", "-n", "1", "--seed", options.seed, "--time-limit", options.seconds)
    ours = output_of(
        sys.executable, "-m", "torchcase", "find", "-o", "found", "--python", options.python, *search
    )
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    theirs = output_of(
        options.python, Path(__file__).resolve().with_name("nnsmith_loop.py"), str(seconds), options.seed
    )
    print(ours)
    print(f"| In {seconds:.0f} CPU seconds | Programs judged | Reports |\n|---|---|---|")
    judged = re.search(r"compared ([\d,]+) variants", ours)[1]
    print(f"| torchcase | {judged} | {len(list(options.folder.glob('found/*.py')))} |")
    print(f"| NNSmith | {' | '.join(theirs.split()[-2:])} |")


if __name__ == "__main__":
    main()
