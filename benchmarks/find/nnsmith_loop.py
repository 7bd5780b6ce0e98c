"""Runs NNSmith's own fuzzing loop for some CPU seconds, and prints how many programs it judged and reported."""

import os
import random
import sys

from hydra import compose, initialize_config_module
from nnsmith.cli import fuzz
from nnsmith.narrow_spec import auto_opset

SECONDS, SEED = float(sys.argv[1]), int(sys.argv[2])


def cpu_seconds():
    return sum(os.times()[:4])


# It would first compile each operator in each dtype, and leave out those that fail. Eager alone is quicker.
fuzz.auto_opset = lambda model, factory, **options: auto_opset(model, None, **options)
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
settings = [
    "model.type=torch",
    "backend.type=pt2",
    "fuzz.root=nnsmith",
    f"fuzz.seed={SEED}",
    "mgen.grad_check=true",
]
with initialize_config_module("nnsmith.config", version_base=None):
    loop = fuzz.FuzzingLoop(compose("main", settings))

# Its start-up is not counted.
started, judged = cpu_seconds(), 0
while cpu_seconds() - started < SECONDS:
    try:
        program = loop.make_testcase(random.getrandbits(32))
    except Exception:  # noqa: BLE001 - its own loop goes on too
        continue
    loop.validate_and_report(program)
    judged += 1
print(judged, loop.status.n_bugs)
