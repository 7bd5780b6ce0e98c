"""The host's peak memory while it compares one large output, beside its peak for a tiny one.

python benchmarks/size.py [MIB...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASE = """\
# /// script
# [tool.torchcase]
# modes = ["compile.scaled"]
# devices = ["cpu"]
# timeout = 1200
# ///
import torch

torch._dynamo.register_backend(lambda graph, _: lambda x: [graph(x)[0] * {factor}], name="scaled")


def model(x):
    return x * 1.7


args = (torch.randn({elements}),)
"""
# VmHWM counts the pages of mapped files too, and none of the workers'.
HOST = """\
import pathlib, re
from torchcase.cli import main
status = main(["run"])
print(status, re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
# The second needs every further run that there is.
FACTORS = {"by rounding": (1 + 1e-5, 0), "by 1%": (1.01, 1)}


def peak(elements, factor, status):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases").mkdir()
        Path(folder, "cases/large.py").write_text(CASE.format(elements=elements, factor=factor))
        printed = subprocess.check_output([sys.executable, "-c", HOST], cwd=folder, text=True)
    ended, kibibytes = map(int, printed.splitlines()[-1].split())
    if ended != status:
        sys.exit(printed)
    return kibibytes / 1024


print("| Output | Differs | Host's peak | Base | (Peak - base) : output | Time |\n|---|---|---|---|---|---|")
for size in map(int, sys.argv[1:] or (64, 640)):
    for name, outcome in FACTORS.items():
        base, started = peak(16, *outcome), time.monotonic()
        used = peak(size * 2**18, *outcome)
        seconds = time.monotonic() - started
        print(
            f"| {size} MiB | {name} | {used:.0f} MiB | {base:.0f} MiB | {(used - base) / size:.2f} | {seconds:.0f} s |"
        )
