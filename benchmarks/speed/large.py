"""The measures of real models, long loops and large outputs, where recording and comparing cost most."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from programs import EINX, ENCODER, LARGE_MODEL, large_output, many_calls, training_script
from suite import TORCHCASE, Suite, row

# As in each of torchcase's cells. A hit would skip the compiler under test.
_WITHOUT_GRAPH_CACHES = ["TORCHINDUCTOR_FX_GRAPH_CACHE=0", "TORCHINDUCTOR_AUTOGRAD_CACHE=0"]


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


def training(root, rounds):
    for name, has_dropout in (("without", False), ("with", True)):
        programs = {"training": training_script(has_dropout)}
        suite = Suite(root, f"training_{name}", modes=["eager", "as_written"], programs=programs, script=True)
        eager, compiled = (
            ["env", *variables, sys.executable, "cases/training_0.py"]
            for variables in (["TORCHDYNAMO_DISABLE=1"], _WITHOUT_GRAPH_CACHES)
        )
        suite.in_turns(TORCHCASE, compiled, 1)
        seconds, memory = suite.costs_in_turns(TORCHCASE, compiled, rounds)
        eager_seconds, eager_memory = suite.costs(eager)
        measure = (
            f"Two training steps of distilgpt2 {name} dropout, CPU, torchcase : plain eager and compiled"
        )
        row(measure, seconds[0], seconds[1] + eager_seconds)
        row("The same, peak memory", memory[0], memory[1] + eager_memory, unit="MiB")


def calls(root, rounds):
    programs = {f"calls{count}": many_calls(count) for count in (1000, 10_000)}
    suite = Suite(root, "calls", modes=["eager", "compile.aot_eager"], programs=programs)
    some, many = ([*TORCHCASE, f"cases/{name}_0.py"] for name in programs)
    loops = [sys.executable, "plain_suite.py", "cases/calls10000_0.py", "compile.aot_eager", "eager"]
    seconds, memory = suite.costs_in_turns(many, loops, rounds)
    row("10,000 tiny calls with gradients, CPU, torchcase : plain loops", *seconds)
    row("The same, peak memory", *memory, unit="MiB")
    row("10,000 calls : 1,000, CPU", seconds[0], suite.costs(some)[0])


def wrong(root, rounds):
    factors = {"wrong": 1.01, "right": 1}
    programs = {name: large_output(640, factor) for name, factor in factors.items()}
    suite = Suite(root, "wrong", modes=["eager", "compile.scaled"], programs=programs)
    failing, passing = ([*TORCHCASE, f"cases/{name}_0.py"] for name in programs)
    row("An output of 640 MiB, wrong : right", suite.seconds(failing, status=1), suite.seconds(passing))


def outside(root, rounds):
    suite = Suite(root, "outside", modes=["eager"], programs={"einx": EINX})
    shutil.copytree(
        Path(importlib.util.find_spec("einx").origin).parent, root / "checkout" / "einx", dirs_exist_ok=True
    )
    from_a_checkout = ["env", f"PYTHONPATH={root / 'checkout'}", *TORCHCASE]
    row(
        "An eager cell that reaches einx, outside site-packages : installed",
        *suite.in_turns(from_a_checkout, TORCHCASE, rounds),
    )


def tests(root, rounds):
    if "KORNIA_CHECKOUT" not in os.environ:
        sys.exit("`tests` needs KORNIA_CHECKOUT, the path of a checkout of kornia.")
    suite = Suite(root, "tests", programs={})
    suite.folder = Path(os.environ["KORNIA_CHECKOUT"])
    # Three large models are left out.
    chosen = ["-k", "(dynamo or compile) and not (prompter or siglip or tiny_vit)"]
    chosen += ["--continue-on-collection-errors"]
    python = ["env", "KORNIA_TEST_OPTIMIZER=aot_eager", sys.executable, "-m"]
    ours = [*python, "torchcase", "run", "--tests", "tests", "--out", str(root / "results"), "--", *chosen]
    theirs = [*python, "pytest", "-q", "-p", "no:torchcase", "tests", *chosen]
    seconds, _ = suite.costs_in_turns(ours, theirs, rounds)
    row("kornia's own compile tests, CPU, torchcase : plain pytest", *seconds)


MEASURES = (model, encoder, training, calls, wrong, outside, tests)
