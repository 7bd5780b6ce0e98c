"""Script cases, from end to end. Each row is a script and what its cells must say."""

import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from case_project import PRELOADING, case_text
from expected_findings import assert_findings, found

BACKENDS = """\
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd


def wrong(graph, examples):
    return lambda *inputs: [out + 1 for out in graph(*inputs)]


def last_place(graph, examples):
    return lambda *inputs: [out * (1 + 2e-7) for out in graph(*inputs)]


def refusing(graph, examples):
    raise NotImplementedError("no such lowering")


def doubled(graph, examples):
    return make_boxed_func(lambda *inputs: [None if out is None else out * 2 for out in graph(*inputs)])


wrong_backward = aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(graph), bw_compiler=doubled)
torch._dynamo.register_backend(wrong, name="wrong")
"""
NET = "net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Tanh())\nx = torch.randn(4, 3)\n"
BAKED = """
class Net(torch.nn.Module):
    def forward(self, left, right):
        return left * 2 - right
both = torch.ones(3)
"""
REFUSED = found("raises", actual="BackendCompilerFailed", words="no such lowering")


@dataclass
class Row:
    source: str
    verdict: str = "pass"
    # As a `site` or a `line`, the number N stands for the line that ends in `# N`.
    findings: tuple = ()
    stage: str | None = None
    # Words of its reason, or of what it did not compare.
    says: str = ""
    mode: str = "as_written"
    header: str = ""


# fmt: off
ROWS = {
    "wrong_value": Row("f = torch.compile(lambda v: v * 2, backend=wrong)  # 1\nf(torch.ones(2))", "fail", [found("values", site=1, place="output", call=1, expected="2.0", actual="3.0", words="worst at [0]), at cases/wrong_value.py:")], "wrong"),
    "decorator": Row("@torch.compile(backend=wrong)  # 1\ndef f(v):\n    return v * 2\nif __name__ == '__main__':\n    f(torch.ones(2))", "fail", [found("values", site=1)]),
    "in_place": Row("class Net(torch.nn.Module):\n    def forward(self, v):\n        return v * 2\nnet = Net()\nnet.compile(backend=wrong)  # 1\nnet(torch.ones(2))", "fail", [found("values", site=1)]),
    "optimize": Row("torch._dynamo.optimize(wrong)(lambda v: v * 2)(torch.ones(2))  # 1", "fail", [found("values", site=1)]),
    "chained_module": Row(NET + "net[0].requires_grad_(False)\nfast = torch.compile(net[0], backend=wrong).eval().to('cpu')\nnet[0](x)\nfast.forward(x)", "fail", [found("values", call=1)]),
    "other_backend": Row("torch.compile(lambda v: v * 2, mode='default')(torch.ones(2))", "fail", [found("values")], "wrong", mode="compile.wrong"),
    "only_the_first_of_a_chain": Row("f = torch.compile(lambda v: v * 2, backend=wrong)  # 1\ng = torch.compile(lambda v: v + 5, backend='eager')\nkept = g(f(torch.ones(2)))", "fail", [found("values", site=1)]),
    "two_separate_faults": Row("torch.compile(lambda v: v * 2, backend=wrong)(torch.ones(2))  # 1\ntorch.compile(lambda v: v * 3, backend=wrong)(torch.ones(2))  # 2", "fail", [found("values", site=1), found("values", site=2)]),
    "gradient_never_asked_for": Row("torch.compile(lambda v: v.sin(), backend=wrong_backward)(torch.ones(2, requires_grad=True))", "fail", [found("gradients", place="args[0]", of_gradient=True, call=1)]),
    "own_backward": Row("def main():\n    v, w = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)\n    torch.compile(lambda v, w: (v.exp(), w.exp()), backend='aot_eager')(v, w)[0].sum().backward()  # 1\nmain()", "fail", [found("gradients", place="main:w.grad", call=1, expected="None", actual="torch.Tensor", site=1)], "aot_autograd"),
    "only_at_the_end": Row("def leaky(graph, examples):\n    return lambda *inputs: (kept.add_(1), graph(*inputs))[1]\nkept = torch.zeros(2)\ntorch.compile(lambda v: v * 2, backend=leaky)(torch.ones(2))", "fail", [found("state", place="kept", call=0, expected="0.0", actual="1.0")]),
    "caught": Row("try:\n    torch.compile(lambda v: v * 2, backend=refusing)(torch.ones(2))\nexcept Exception:\n    pass", "fail", [REFUSED]),
    "caught_in_backward": Row("v = torch.ones(2, requires_grad=True)\n(slope,) = torch.autograd.grad(torch.compile(lambda v: v.sin(), backend='aot_eager')(v).sum(), v, create_graph=True)\ntry:\n    slope.sum().backward()  # 1\nexcept RuntimeError:\n    pass", "fail", [found("raises", during="backward", line=1)]),
    "expected": Row("import unittest\nwith unittest.TestCase().assertRaises(Exception):\n    torch.compile(lambda v: v * 2, backend=refusing)(torch.ones(2))", says="where the code expects an exception"),
    "expected_another": Row("import unittest\nwith unittest.TestCase().assertRaises(KeyError):\n    torch.compile(lambda v: v * 2, backend=refusing)(torch.ones(2))", "fail", [REFUSED]),
    "assert_about_the_compiler": Row("from torch._dynamo.testing import CompileCounter\ncounter = CompileCounter()\nf = torch.compile(lambda v: v * 2, backend=counter)\nf(torch.ones(2))\nassert counter.frame_count == 1\nf(torch.ones(2))"),
    "fails_either_way": Row("torch.compile(lambda v: v * 2, backend='eager')(torch.ones(2))\n{}['key']  # 1", "fail", [found("raises", aspect="shared ending", actual="KeyError", line=1)], ""),
    "declared_ending": Row("torch.compile(lambda v: v * 2, backend='eager')(torch.ones(2))\n{}['key']", header="expect.raises = 'KeyError'"),
    "exit_status": Row("import sys\nsys.exit(int(torch.compile(lambda: torch.ones(1) * torch.compiler.is_compiling(), backend='eager')() >= 0) * 3)", "fail", [found("values"), found("raises", actual="SystemExit")]),
    "crash": Row("import os\ntorch.compile(lambda v: v * 2, backend=lambda graph, _: os.abort())(torch.ones(2))  # 1", "fail", [found("crash", site=1)]),
    "recompiles": Row("f = torch.compile(lambda v, k: v * len(k), backend='eager')\nfor k in ('a', 'bb', 'ccc'):\n    f(torch.ones(2), k)\ntorch._dynamo.reset()", "fail", [found("graphs", aspect="max_recompiles", expected="1", actual="2")], header="max_recompiles = 1"),
    "endless": Row("import sys\nsys.modules['_torchcase_worker.run.observer.script_observer'].MAX_CALLS_MADE = 300\nf = torch.compile(lambda v: v * 2, backend='eager')\nwhile True:\n    try:\n        f(torch.ones(2))\n    except Exception:\n        pass", "fail", [found("unchecked", aspect="cut off", words="after 300 calls")]),
    "after_a_long_loop": Row("f = torch.compile(lambda v: v * 1.01, backend=last_place)\nv = torch.ones(2)\nfor _ in range(150):\n    v = f(v)\ntorch.compile(lambda v: v * 2, backend='eager')(v)\ntorch.compile(lambda v: v * 2, backend=wrong)(torch.ones(2))  # 1", "fail", [found("values", site=1)]),
    "late_new_graph": Row("f = torch.compile(lambda v: v + (v.ndim == 2 and torch.compiler.is_compiling()), backend='eager')\nfor _ in range(110):\n    f(torch.ones(2))\nf(torch.ones(2, 2))", "fail", [found("values", call=101)]),
    "global_changed_after_export": Row("scale = 1\nclass Net(torch.nn.Module):\n    def forward(self, v):\n        return v * scale\ntorch.export.export(Net(), (torch.ones(2),))\nscale = 2", "fail", [found("unchecked", aspect="changed")]),
    "returned_closure": Row("def f(v):\n    v = v * 2\n    return lambda: v\ntorch.compile(f, backend=wrong)(torch.ones(2))", "fail", [found("values", place="output.__closure__[0].cell_contents")]),
    "new_numpy_generator": Row("import numpy\ntorch.compile(lambda v: v * 2, backend=wrong)(torch.tensor(numpy.random.default_rng().normal(size=2)))", "fail", [found("values")]),
    "forced_backend": Row("with torch.compiler.set_stance(force_backend=wrong):\n    torch.compile(lambda v: v * 2, backend='eager')(torch.ones(2))", "fail", [found("values")], "wrong"),
    "hook_on_the_wrapper": Row("net = torch.nn.Tanh()\nfast = torch.compile(net, backend='eager')\nfast.register_forward_hook(lambda module, args, out: out * 2)\nplain, hooked = net(torch.ones(2)), fast(torch.ones(2))"),
    "timings": Row("import time\nstart = time.perf_counter()\ntorch.compile(lambda v: v * 2, backend='eager')(torch.ones(2))\nseconds = torch.tensor(time.perf_counter() - start, dtype=torch.float64)"),
    "no_site": Row("torch.ones(2) * 2", "error", says="reaches no site"),
    "only_torchs_own": Row("torch.cond(torch.tensor(True), torch.sin, torch.cos, (torch.ones(2),))", "error", says="reaches no site"),
    "leaves_a_folder": Row("import os\ntorch.compile(lambda v: v * 2, backend='eager')(torch.ones(2))\nos.mkdir('made')", "error", says="make it repeatable"),
    "broken_before_its_site": Row("f = torch.compile(lambda v: v * 2)\nf(missing)", "error", says="NameError"),
    "training": Row(NET + "fast = torch.compile(net, backend='aot_eager')\nadam = torch.optim.Adam(net.parameters())\nfor _ in range(3):\n    loss = fast(x).square().mean()\n    loss.backward()\n    adam.step()\n    adam.zero_grad()"),
    "hooks_fire_once": Row("fired = []\nv = torch.ones(2, requires_grad=True)\nv.register_hook(fired.append)\ntorch.compile(lambda v: v.sin(), backend='aot_eager')(v).sum().backward()\nassert len(fired) == 1"),
    "ended_by_our_backward": Row("fired = []\nv = torch.ones(2, requires_grad=True)\nv.register_hook(fired.append)\ntorch.compile(lambda v: v.sin(), backend='eager')(v)\nassert not fired\ntorch.compile(lambda v: v.cos(), backend=wrong_backward)(v)", "fail", [found("gradients", call=2)]),
    "amplified_rounding": Row("f = lambda v: v.exp()\nv = torch.randn(64)\nout = torch.compile(f, backend=last_place)(v)\nerror = (out - f(v)) * 1e6"),
    "talkative_backend": Row("def show(graph, examples):\n    print(graph.code)\n    return graph\ntorch.compile(lambda v: v * 2, backend=show)(torch.ones(2))"),
    "under_vmap": Row("torch.vmap(torch.compile(lambda v: v * 2, backend='eager'))(torch.ones(2, 2))"),
    "freed_as_in_a_plain_run": Row("import weakref\ndef main():\n    v = torch.ones(2)\n    torch.compile(lambda v: v * 2, backend='eager')(v)\n    return weakref.ref(v)\nreference = main()\nimport gc; gc.collect()\nassert reference() is None"),
    "export_chain": Row(NET + "import io\nprogram = torch.export.export(net, (x,))\nnodes = len(program.graph.nodes)\nnet.eval()\nprogram.module()(x)\nfile = io.BytesIO()\ntorch.export.save(program, file)\nloaded = torch.export.load(io.BytesIO(file.getvalue()))\nloaded.module()(x + 1)\ntorch.export.unflatten(program)(x)"),
    "exported_then_compiled": Row("module = torch.export.export(torch.nn.Linear(2, 2).requires_grad_(False), (torch.ones(2),)).module()\ntorch.compile(module, backend=wrong)(torch.ones(2))  # 1", "fail", [found("values", site=1)], "wrong or export"),
    "exported_then_compiled_in_place": Row("module = torch.export.export(torch.nn.Tanh(), (torch.ones(2),)).module()\nmodule.compile(backend=wrong)  # 1\nmodule(torch.ones(2))", "fail", [found("values", site=1)]),
    "nested_backends": Row("inner = torch.compiler.disable(lambda v, f=torch.compile(lambda v: v * 2, backend=wrong): f(v))\ntorch.compile(lambda v: inner(v.sin()), backend='eager')(torch.ones(2))", "fail", [found("values")], "wrong"),
    "export_is_wrong": Row(BAKED + "program = torch.export.export(Net(), (both, both))  # 1\nprint(program.graph)\nprogram.module()(both * 5, both)", "fail", [found("values", actual="1.0", differing=3, site=1)], "export"),
    "export_never_called": Row("class Net(torch.nn.Module):\n    def forward(self, v):\n        return v + torch.compiler.is_compiling()\ntorch.export.export(Net(), (torch.ones(2),))", "fail", [found("values")]),
    "export_refuses": Row("class Net(torch.nn.Module):\n    def forward(self, v):\n        return v if v.sum() > 0 else -v\ntry:\n    torch.export.export(Net(), (torch.ones(2),))\nexcept Exception:\n    pass", "fail", [found("raises", during="export", words="cases/export_refuses.py:11")], "export"),
    "exported_by_the_mode": Row("class Counting(torch.nn.Module):\n    seen = 0\n    def forward(self, v, dtype):\n        self.seen += 1\n        return v.mul_(self.seen).to(dtype)\nnet = torch.compile(Counting())\nfor size in (2, 3, 3):\n    v = torch.ones(size)\n    net(v, torch.float64)\nassert net.seen == 3 and v.tolist() == [3, 3, 3]", mode="export.nonstrict"),
    "checkpointed": Row("from torch.utils.checkpoint import checkpoint\nnet = torch.compile(torch.nn.Linear(2, 2))\ncheckpoint(net, torch.ones(2), use_reentrant=False).sum().backward()", mode="export.nonstrict"),
    "wrong_when_exported": Row("torch.compile(lambda v: v + torch.compiler.is_compiling())(torch.ones(2))", "fail", [found("values", actual="2.0", words="exported 2.0")], "export", mode="export.nonstrict"),
}
# fmt: on
# What Dynamo did, in a plain run and in a cell. The sites nest, break the graph and recompile.
UNDISTURBED = """
from torch import compile as captured
torch._dynamo.config.report_guard_failures = True
graphs = []
def spy(graph, examples):
    graphs.append(graph.code)
    return graph
@torch.compile(backend=spy)
def inner(v):
    v = v.sin()
    torch._dynamo.graph_break()
    return v.cos()
block = torch.compile(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()), backend=spy)
class Net(torch.nn.Module):
    def forward(self, v):
        return captured(lambda u: u + 1, backend=spy)(inner(block(v)))
net = Net()
net.compile(backend=spy)
for rows in (2, 3):
    net(torch.ones(rows, 2))
    inner(torch.ones(rows))
counters = torch._dynamo.utils.counters
seen = graphs, sum(counters["graph_break"].values()), sum(map(len, torch._dynamo.utils.guard_failures.values())), dict(counters["frames"])
if graphs and not open("seen.txt", "a").tell():
    print(seen, file=open("seen.txt", "w"), flush=True)
"""


def script(source, header="", modes=("as_written",)):
    return case_text(
        "from _backends import *\n" + textwrap.dedent(source) + "\n", f"script = true\n{header}", modes
    )


@pytest.fixture(scope="module")
def run(module_project):
    module_project.write("cases/_backends.py", BACKENDS)
    for name, row in ROWS.items():
        module_project.write(f"cases/{name}.py", script(row.source, row.header, [row.mode]))
    return module_project.run("--device", "cpu")


@pytest.mark.parametrize("name", ROWS)
def test_what_a_script_gets(name, run, module_project):
    row = ROWS[name]
    cell = run.cell(name, row.mode)
    lines = (module_project.root / cell.case).read_text().splitlines()
    places = {
        int(line[-1]): f"{cell.case}:{number}"
        for number, line in enumerate(lines, 1)
        if line[-5:-1] == "  # "
    }

    def placed(fields):
        return fields | {name: places[fields[name]] for name in ("site", "line") if name in fields}

    assert cell.verdict == row.verdict, cell
    assert_findings(cell, *map(placed, row.findings))
    assert all(row.stage in (None, finding.stage) for finding in cell.findings), cell
    said = "\n".join((cell.reason, *(entry.reason for entry in cell.not_compared))).strip()
    assert row.says in said and not cell.warnings, said
    assert run.cell(name).verdict in ("pass", row.verdict if row.verdict == "error" else "pass")


@pytest.mark.parametrize("release", [None, pytest.param("2.1.2", marks=pytest.mark.releases)])
def test_recording_does_not_change_what_is_compiled(release, project, release_python):
    python = release_python(release) if release else sys.executable
    file = project.write("cases/nested.py", case_text(UNDISTURBED, "script = true", ["as_written"]))
    subprocess.run([python, file], cwd=project.root, check=True, capture_output=True)
    plain = (project.root / "seen.txt").rename(project.root / "plain.txt").read_text()
    run = project.run("--device", "cpu", "--python", python)
    assert run.status == 0, run.output
    assert (project.root / "seen.txt").read_text() == plain and plain.count("def forward") > 3


def test_a_blessed_script_stays_known_when_its_lines_move(project):
    project.write("cases/_backends.py", BACKENDS)
    file = project.write("cases/a.py", script(ROWS["wrong_value"].source))
    assert project.run("--device", "cpu").status == 1
    assert project.torchcase("bless").status == 0
    assert project.run("--device", "cpu").cell("a", "as_written").verdict == "known"
    file.write_text(file.read_text() + ROWS["two_separate_faults"].source)
    assert project.run("--device", "cpu").cell("a", "as_written").verdict == "fail"


def test_a_declared_case_that_compiles_a_part_of_itself(project):
    body = "from _backends import *\nclass Part(torch.nn.Module):\n    def forward(self, v):\n        return v * 2\nmodel = torch.nn.Sequential(torch.compile(Part(), backend=wrong), torch.nn.Linear(2, 2))\nargs = (torch.ones(2),)"
    project.write("cases/_backends.py", BACKENDS)
    project.add("part", body, modes=["as_written", "compile.eager"])
    project.add("kept", body, "expect.output = 0", modes=["eager"])
    project.add("none", modes=["as_written"])
    project.write("pyproject.toml", PRELOADING)
    run = project.run("--device", "cpu")
    assert [(one.check, one.stage) for one in run.cell("part", "as_written").findings] == [
        ("values", "wrong")
    ]
    assert run.cell("part", "compile.eager").verdict == "pass"
    (wrong,) = run.cell("part", "as_written").findings
    assert run.cell("kept").findings[0].actual != wrong.expected
    assert "compiles nothing itself" in run.cell("none", "as_written").reason


def test_repro_fails_only_while_the_fault_lasts(run, module_project, tmp_path):
    file, name = tmp_path / "show.py", "only_the_first_of_a_chain"
    options = ("--results", "torchcase-results/results.json", "-o", file)
    assert module_project.torchcase("repro", f"cases/{name}.py::as_written-cpu", *options).status == 0
    assert ROWS[name].source in file.read_text() and "torchcase" not in file.read_text()
    for backends, status in ((BACKENDS, 1), (BACKENDS.replace("out + 1", "out"), 0)):
        (tmp_path / "_backends.py").write_text(backends)
        done = subprocess.run([sys.executable, "-B", file], capture_output=True)
        assert (done.returncode, b"Tensor-likes are not close" in done.stderr) == (status, bool(status))


def test_a_default_backend_is_not_taken_for_inductor(project):
    body = """
        @torch._dynamo.register_backend
        def negating(graph, examples):
            return lambda v: [-graph(v)[0]]
        torch.compiler.set_default_backend("negating")
        torch.compile(lambda v: v.exp())(torch.ones(2))
    """
    project.add("a", body, "script = true", ["as_written"])
    assert_findings(project.run("--device", "cpu").cell("a", "as_written"), found("values", stage="negating"))
