"""`repro` for scripts and tests: at each kind of site, its script fails until the fault is fixed."""

from pathlib import Path

import pytest

from case_project import case_text
from torchcase.cli import main
from torchcase.explore.repro.site_hooks import has_handler
from torchcase.worker import entry_points

FAULTY = """\
import os

import torch

FIXED = bool(os.environ.get("FIXED"))


def double(v):
    is_traced = torch.compiler.is_compiling() or type(v) is not torch.Tensor
    return v * 2 + (is_traced and not FIXED)


def refusing(graph, examples):
    raise NotImplementedError


class Net(torch.nn.Module):
    def forward(self, v):
        return double(v)


class Branching(torch.nn.Module):
    def forward(self, v):
        return v if FIXED or v.sum() > 0 else -v
"""
COMPILED = "f = torch.compile(double, backend='eager')\n"
EXPORTED = "program = torch.export.export(Net(), (x,))\n"
# fmt: off
SCRIPTS = {
    "compile": COMPILED + "f(x)",
    "module_compile": "net = Net()\nnet.compile(backend='eager')\nnet(x)",
    "optimize": "torch._dynamo.optimize('eager', guard_fail_fn=print)(Net())(x)",
    "export": EXPORTED,
    "export_to_graph": "torch._dynamo.export(double)(x).graph_module(x)",
    "module": EXPORTED + "torch.export.export(torch.nn.ReLU(), (x,))\nprogram.module()(x)",
    "unflatten": EXPORTED + "torch.export.unflatten(program)(x)",
    "load": EXPORTED + "import io\nfile = io.BytesIO()\ntorch.export.save(program, file)\ntorch.export.load(io.BytesIO(file.getvalue())).module()(x)",
    "onnx": "torch.onnx.export(Net(), (x,), dynamo=True, verbose=False)",
    "joint": "import contextlib\nfrom torch._functorch.aot_autograd import aot_compile_joint_with_descriptors, aot_export_joint_with_descriptors\nwith contextlib.ExitStack() as stack:\n    f = aot_compile_joint_with_descriptors(aot_export_joint_with_descriptors(stack, Net(), (x,)))\nf(x)",
    "refused_export": "try:\n    torch.export.export(Branching(), (x,))\nexcept Exception:\n    pass",
    "late_call": "g = torch.compile(torch.neg, backend='eager')\nfor _ in range(120):\n    g(x)\n" + COMPILED + "f(x)",
    "after_an_assert": "from torch._dynamo.testing import CompileCounter\ncounter = CompileCounter()\ntorch.compile(lambda v: -v, backend=counter)(x)\nassert counter.frame_count == 1\n" + COMPILED + "f(x)",
    "after_an_exception": "torch.compile(lambda v: -v, backend=refusing)(x)\n" + COMPILED + "f(x)",
    "decomposed_earlier_export": EXPORTED + "torch.export.export(torch.nn.ReLU(), (x,))\nprogram.run_decompositions({}).module()(x)",
    "loaded_earlier_export": EXPORTED + "import io\nfiles = io.BytesIO(), io.BytesIO()\ntorch.export.save(program, files[0])\ntorch.export.save(torch.export.export(torch.nn.ReLU(), (x,)), files[1])\ntorch.export.load(files[0]).module()(x)",
    "unseeded_inputs": COMPILED + "import numpy\nf(torch.tensor(numpy.random.default_rng().random(2)))",
    "tie_lost_in_loading": "import io\nnet = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))\nnet[1].weight = net[0].weight\nfile = io.BytesIO()\ntorch.export.save(torch.export.export(net, (x,)), file)\nif not FIXED:\n    torch.export.load(io.BytesIO(file.getvalue())).module()(x)",
    "in_an_export_mode": COMPILED + "f(x)",
}
# fmt: on
# The check, and what the script prints, where that is not a wrong value.
OTHER_FAULTS = {
    "refused_export": ("raises", "GuardOnDataDependent"),
    "tie_lost_in_loading": ("ties", "the tie came apart"),
}
TESTS = """\
import pytest
import torch
from faulty import Net, double


@pytest.fixture
def x():
    return torch.randn(2)


def test_own_site(x):
    torch.compile(double, backend="eager")(x)


def test_function(x):
    double(x)


def test_module(x):
    Net()(x)
"""
# Each test's mode and further arguments.
TARGETED = ("compile.eager", "--target", "faulty.*")
TEST_CELLS = {"test_own_site": ("as_written",), "test_function": TARGETED, "test_module": TARGETED}


def mode_of(name):
    return "export.nonstrict" if name == "in_an_export_mode" else "as_written"


@pytest.fixture(scope="module")
def written(module_project):
    """The script that `repro` writes for each script case and each test."""
    root, scripts = module_project.root, {}

    def write(name, cell, *arguments):
        scripts[name] = str(root / f"show_{name}.py")
        results = f"--results={root}/torchcase-results/results.json"
        assert main(["repro", f"{root}/{cell}-cpu", results, "-o", scripts[name], *arguments]) == 0

    module_project.write("faulty.py", FAULTY)
    for name, source in SCRIPTS.items():
        body = f"from faulty import *\nx = torch.ones(2)\n{source}\n"
        module_project.write(f"cases/{name}.py", case_text(body, "script = true", [mode_of(name)]))
    module_project.run("--device", "cpu")
    for name in SCRIPTS:
        check, _ = OTHER_FAULTS.get(name, ("values", ""))
        write(name, f"cases/{name}.py::{mode_of(name)}", "--check", check)

    module_project.write("test_it.py", TESTS)
    for name, (mode, *arguments) in TEST_CELLS.items():
        module_project.run("--tests", f"test_it.py::{name}", "--mode", mode, "--device", "cpu", *arguments)
        write(name, f"test_it.py::{name}::{mode}", *arguments)
    return scripts


@pytest.mark.parametrize("name", [*SCRIPTS, *TEST_CELLS])
def test_the_script_fails_until_the_fault_is_fixed(written, module_project, run_script, name):
    with_fault, fixed = (run_script(written[name], module_project.root, FIXED=one) for one in ("", "1"))
    assert (with_fault.status, fixed.status) == (1, 0), (with_fault.output, fixed.output)
    assert "torchcase" not in Path(written[name]).read_text()
    assert OTHER_FAULTS.get(name, ("", "not close"))[1] in with_fault.output


def test_a_test_is_run_and_its_script_is_tried(written, module_project):
    assert module_project.torchcase("repro", "test_it.py::test_own_site::as_written-cpu").status == 0


def test_a_new_kind_of_entry_point_gets_a_handler_or_a_reason():
    returns_no_program = {"set_stance", "explain"}
    not_shown_yet = {"compiled_autograd", "load_compiled_function"}
    assert {
        kind for kind in entry_points.KINDS if not has_handler(kind)
    } == returns_no_program | not_shown_yet
