import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from torchcase.author.repro.probes import SWITCHES
from torchcase.modes.names import CHECKS

from torchcase.cli import main

CASE = '''"""A planted bug."""

# /// script
# [tool.torchcase]
# modes = ["{mode}"]
# devices = ["cpu"]
# {header}
# ///
import os
import sys
import time

import torch

BUG = os.environ["BUG"] == "on"


def planted(graph, example):
    def run(*given):
        outs = list(graph(*given))
        if BUG:
            {fault}
        return outs

    return run


# An eager cell would spend seconds on importing Dynamo.
if "torch._dynamo" in sys.modules or __name__ == "__main__":
    torch._dynamo.lookup_backend("eager")
    torch._dynamo.backends.registry._COMPILER_FNS["eager"] = planted

{body}
'''
PAIR = "def model(x):  # Kept.\n    return x * 2, x + 1\n\n\nargs = (torch.arange(6.0).view(2, 3),)"
GRADIENT = PAIR.replace("view(2, 3)", "view(2, 3).requires_grad_()")
NET = """class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        self.register_buffer("cache", None)
        {init}

    def forward(self, x):
        {forward}
        return self.parts(x)


model = Net()
args = (torch.ones(2),)
"""
SPLIT_TIE = """
model.parts[1].weight = model.parts[0].weight
load = torch.export.load


def untying(file):
    program = load(file)
    module = program.module()
    first, second = module.parts.get_submodule("0"), module.parts.get_submodule("1")
    second.weight = torch.nn.Parameter(first.weight.detach()) if BUG else first.weight
    program.module = lambda: module
    return program


torch.export.load = untying
"""
SEVERAL = "def model(x, scale=1):\n    return x * scale\n\n\n"
SEVERAL += "def calls():\n    yield (torch.ones(2),)\n    yield {'x': torch.ones(3), 'scale': 2}"


def net(init="pass", forward="pass"):
    return NET.format(init=init, forward=forward)


def plant(fault="pass", body=PAIR, header="", mode="compile.eager"):
    return mode, CASE.format(fault=fault, body=body, header=header, mode=mode)


# By the check, then what sets this form of its finding apart.
PLANTED = {
    "values": plant("outs[1] = outs[1] + 1e-3"),
    "values_zero_sign": plant("outs[0] = torch.where(outs[0] == 0, -0.0, outs[0])"),
    "values_second_call": plant("outs[0] = outs[0] + (len(outs[0]) == 3)", SEVERAL),
    "dtype": plant("outs[0] = outs[0].double()"),
    "shape": plant("outs[0] = outs[0][None]"),
    "strides": plant("outs[0] = outs[0].t().contiguous().t()"),
    "device": plant('outs[0] = outs[0].to("meta")'),
    "type": plant("outs[0] = torch.nn.Parameter(outs[0])", GRADIENT),
    "autograd": plant("outs[0] = outs[0].detach()", GRADIENT),
    "gradients": plant("outs[0] = outs[0] * 2 - outs[0].detach()", GRADIENT),
    "gradients_of_a_weight": plant(
        "outs[0] = outs[0] * 2 - outs[0].detach()", net() + "\n\ndef loss(output):\n    return output.sum()"
    ),
    "aliasing": plant("outs[1] = given[0].copy_(outs[1])"),
    "inputs": plant("given[0].add_(1)", header="grad = false"),
    "state": plant("model.parts[1].bias.data.add_(1)", net()),
    "observe": plant("log.append(1)", PAIR + "\nlog = []\n\n\ndef observe():\n    return {'log': log}"),
    "raises": plant("raise KeyError('planted: here')"),
    "raises_only_in_eager": plant(
        body="def model(x):\n    if BUG and torch.compiler.is_compiling():\n        return x + 1\n"
        "    return x[torch.tensor([9])]\n\n\ncalls = [(torch.ones(2),)]",
        header='expect = { raises = "IndexError" }',
    ),
    "stdout": plant("print('extra')"),
    "globals": plant("torch.set_default_dtype(torch.float64)"),
    "frozen": plant(body=net(forward="self.parts[0].bias.requires_grad_(not BUG)"), mode="eager"),
    "names": plant(body=net("self.parts[1].weight = self.parts[not BUG].weight"), mode="export.strict"),
    "ties": plant(body=net() + SPLIT_TIE, mode="export.nonstrict.saveload"),
    "source": plant(body=net(forward="BUG and setattr(self, 'cache', x + 1)"), mode="export.nonstrict"),
    "crash": plant("os.abort()"),
    "crash_with_status_0": plant("os._exit(0)"),
    "timeout": plant(body="def model():\n    time.sleep(99 * BUG)", header="timeout = 1", mode="eager"),
    "memory": plant(
        body="def model():\n    kept = torch.ones(BUG * 300 * 2**20)\n    time.sleep(BUG * 5)",
        header='memory = "1GiB"',
        mode="eager",
    ),
    "expect": plant(
        body="def model():\n    return {'a': torch.tensor([1.0, 2.0 + BUG])}",
        header="expect.output = { a = [1.0, 2.0] }",
        mode="eager",
    ),
    "expect_stdout": plant(
        body="def model():\n    print(BUG)", header='expect.stdout = "False"', mode="eager"
    ),
    "graphs": plant(
        body="def model(x):\n    x = x + 1\n    if BUG:\n        torch._dynamo.graph_break()\n"
        "    return x * 2\n\n\nargs = (torch.ones(2),)",
        header="max_graph_breaks = 0",
    ),
    "graphs_recompiled": plant(
        body="def model(x, tag):\n    return x + len(tag)\n\n\n"
        "calls = [(torch.ones(2), 'a' * n * BUG) for n in range(3)]",
        header="max_graphs = 1",
    ),
}


def torchcase(folder, *arguments):
    command = [sys.executable, "-m", "torchcase", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | {"BUG": "on"}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repro")
    (folder / "pyproject.toml").touch()
    (folder / "cases").mkdir()
    for name, (_, text) in PLANTED.items():
        (folder / "cases" / f"{name}.py").write_text(text)
    assert torchcase(folder, "run").returncode == 1
    return folder


def arguments(folder, name):
    cell = f"{folder}/cases/{name}.py::{PLANTED[name][0]}-cpu"
    return ["repro", cell, "--results", str(folder / "torchcase-results/results.json")]


@pytest.fixture(scope="module")
def statuses(folder):
    scripts = {name: str(folder / f"show_{name}.py") for name in PLANTED}
    for name, script in scripts.items():
        assert main([*arguments(folder, name), "--check", name.partition("_")[0], "-o", script]) == 0
    runner = Path(__file__).with_name("run_scripts.py")
    found = json.loads(subprocess.check_output([sys.executable, runner, *scripts.values()], cwd=folder))
    return {name: found[script] for name, script in scripts.items()}


def test_every_check_is_planted():
    assert {name.partition("_")[0] for name in PLANTED} == set(CHECKS)


@pytest.mark.parametrize("name", PLANTED)
def test_the_script_fails_on_the_bug_alone(folder, statuses, name):
    with_bug, without = (folder / f"show_{name}.py.{bug}.log" for bug in ("on", "off"))
    assert statuses[name][0] != 0
    assert not re.search(r"(Name|Attribute|Type|Syntax)Error", with_bug.read_text())
    assert statuses[name][1] == 0, without.read_text()


def test_every_switch_can_be_read():
    import torch

    from torchcase.worker.record import switches

    assert set(SWITCHES) == {*switches.read(), "random generator"}
    for expression in SWITCHES.values():
        eval(expression, {"torch": torch})


def test_the_cell_is_run_and_the_script_is_tried(folder):
    done = torchcase(folder, "repro", "cases/dtype.py::compile.eager-cpu")
    assert done.returncode == 0, done.stderr
    assert PAIR in done.stdout
    assert "torchcase" not in done.stdout
    assert "dtype: output[0], call 1: eager float32, compiled float64" in done.stdout
    assert "the script fails on torch" in done.stderr


def test_a_script_that_shows_nothing_is_owned_up_to(folder):
    (folder / "shy.py").write_text("def model():\n    assert __name__ == '__main__'\n")
    done = torchcase(folder, "repro", "shy.py::eager-cpu")
    assert done.returncode == 1
    assert "does not show the finding: it passes" in done.stderr


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda given: [*given, "--check", "stdout"], "has no stdout finding"),
        (lambda given: [*given, "--check", "dtyp"], "Did you mean 'dtype'"),
        (lambda given: [*given, "-o", given[1].partition("::")[0]], "the case itself"),
        (
            lambda given: [given[0], given[1].replace("compile.eager", "eager"), *given[2:]],
            "verdict is pass",
        ),
        (lambda given: [given[0], given[1].replace("-cpu", "-cuda"), *given[2:]], "hold no cell"),
        (lambda given: [given[0], "cases/dtype.py"], "PATH::MODE-DEVICE"),
    ],
)
def test_bad_requests(folder, capsys, change, complaint):
    assert main(change(arguments(folder, "dtype"))) == 4
    assert complaint in capsys.readouterr().err
