"""Real runs of programs whose state or gradients lie in places that are easy to overlook."""

import pytest

from torchcase.cli import main

WRONG = """
import torch

def swap(old, new):
    def wrong(graph, examples):
        for node in graph.graph.nodes:
            if node.target == old:
                node.op, node.target = "call_function", new
        graph.recompile()
        return graph
    torch._dynamo.register_backend(wrong, name="wrong")

def steeper(v):
    return 2 * v - v.detach()
"""
LIBRARY = """
import torch

net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
history = []

def predict(x):
    return net(x).clone()

def logged(x):
    history.append(x.clone())
    return x + 1

class Meter:
    total = torch.zeros(2)

    def __call__(self, module, given, output):
        Meter.total += output.clone().detach().sum(0)
"""
INSTALLED = "import torch\ncache = {}\ndef double(x):\n    cache[len(cache)] = 1\n    return x * 2\n"
X = "args = (torch.randn(4, 2),)"
LEARNING = "args = (torch.randn(4, 2, requires_grad=True),)"
NEGATED, STEEPER = 'swap("clone", torch.neg)', 'swap("clone", steeper)'
# Each with the checks and places that must be found, and nothing else.
FAULTY = {
    "zero_among_rounded": ('swap("clone", lambda v: v + 0.0)\nmodel = lambda x: x.clone() * 0.4\nargs = (torch.tensor([0.3, -0.0, 0.7]),)', {"values output"}),
    "module_attribute": (f"import library\n{STEEPER}\ndef model(x):\n    return library.net[0](x).clone()\n{X}", {"gradients library:net.0.weight", "gradients library:net.0.bias"}),
    "inner_import": (f"import library as _\n{NEGATED}\ndef model(x):\n    from library import logged\n    return logged(x)\n{X}", {"state library:history[0]"}),
    "hook_object": (f"from library import Meter\n{NEGATED}\nmodel = torch.nn.Sequential(torch.nn.Linear(2, 2))\nmodel[0].register_forward_hook(Meter())\n{X}", {"state library:Meter.total"}),
    "twin_closures": (f"{NEGATED}\ndef make(change):\n    seen = []\n    return lambda x: seen.append(change(x))\na, b = make(torch.sin), make(lambda x: x.clone())\nmodel = lambda x: [a(x), b(x)]\n{X}", {"state seen#2[0]"}),
    "python_values": (f"swap(None, None)\nlog = []\ndef model(x):\n    log.append(torch.compiler.is_compiling())\n    return x + 1\n{X}", {"state log[0]"}),
    "no_name_leads_there": (f"{STEEPER}\ntorch.spare = torch.randn(2, requires_grad=True)\nmodel = lambda x: x * torch.spare.clone()\n{X}", {"gradients <unnamed 2"}),
    "list_subclass": (f"{NEGATED}\nclass Rows(list):\n    pass\ndef model(x):\n    rows = Rows([x + 1])\n    rows.extra = x.clone()\n    return rows\n{X}", {"values output.extra"}),
    "tuple_subclass": (f"import collections\n{NEGATED}\nclass Pair(collections.namedtuple('Pair', 'a')):\n    pass\ndef model(x):\n    pair = Pair(x + 1)\n    pair.extra = x.clone()\n    return pair\n{X}", {"values output.extra"}),
    "retained_argument": ("swap(None, None)\ndef model(x):\n    if not torch.compiler.is_compiling():\n        x.retain_grad()\n    return x * 2\nargs = (torch.ones(2, requires_grad=True) * 3,)", {"gradients args[0].grad"}),
    "backward_hook": (f"swap(None, None)\nseen, keeps = [], [True]\ndef model(x):\n    if torch.compiler.is_compiling():\n        keeps.clear()\n    return x * 2\n{LEARNING}\nargs[0].register_hook(lambda grad: seen.extend([grad] * len(keeps)))", {"state keeps[0]", "state seen[0]"}),
    "beside_a_wrong_output": (f"{NEGATED}\nmodel = lambda x: (x.clone(), x.sin())\n{LEARNING}", {"values output[0]"}),
    "two_faults": (f"swap('clone', lambda v: -v if v.dim() == 1 else steeper(v))\nmodel = lambda x: (x.sum(0).clone(), x.clone())\n{LEARNING}", {"values output[0]", "gradients args[0]"}),
    "wrong_in_a_loop": (f"{STEEPER}\nmodel = lambda x: x.clone()\nloss = torch.sum\nx = torch.ones(2, requires_grad=True)\ncalls = [(x,), (x,)]", {"gradients args[0]"}),
    "unseeded_beside_wrong": (f"import os\n{NEGATED}\nnoise = torch.tensor([int.from_bytes(os.urandom(2)), 0.0])\nmodel = lambda x: x.clone() + noise\nargs = (torch.tensor([0.0, 1.0]),)", {"values output"}),
    "huge_mask": ("swap('clone', lambda v: v * (v > -1e30))\nmodel = lambda x: (x * 1.1).log_softmax(0).clone()\nargs = (torch.tensor([0.3, 0.7, -3e38]),)", {"values output"}),
    "slots_sets_and_setters": (f"import dataclasses, functools\n{NEGATED}\nlog = []\nclass Box:\n    value = property(None, lambda self, x: log.append(x.clone()))\n@functools.singledispatch\ndef note(x): pass\n@note.register(torch.Tensor)\ndef _(x):\n    Box().value = x\n@dataclasses.dataclass(slots=True)\nclass Config:\n    hooks: set\nconfig = Config({{note}})\nmodel = lambda x: [hook(x) for hook in config.hooks]\n{X}", {"state log[0]"}),
    "key_order": (f"swap(None, None)\ncache = {{'a': 1, 'b': 2}}\ndef model(x):\n    if torch.compiler.is_compiling():\n        cache['a'] = cache.pop('a')\n    return x + 1\n{X}", {"state cache"}),
    "rebound_function": (f"swap(None, None)\nact = torch.relu\ndef model(x):\n    global act\n    act = torch.tanh if torch.compiler.is_compiling() else act\n    return x + 1\n{X}", {"state act"}),
    "own_generator": (f"own = torch.Generator()\nswap('clone', lambda v: own.manual_seed(5) and v.clone())\nmodel = lambda x: x.clone() + (own is None)\n{X}", {"state own"}),
    "right_on_a_threshold": ("swap('ge', torch.gt)\nmodel = lambda x: (x * 0.5).ge(1)\nargs = (torch.arange(4.0).half(),)", {"values output"}),
    "tie": ("swap('argmax', lambda v: 2 - v.flip(0).argmax())\nmodel = lambda x: (x * 0.3).argmax()\nargs = (torch.tensor([1.1, 0, 1.1]),)", {"values output"}),
}  # fmt: skip
TRAINING = """
    model = torch.nn.Linear(2, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
    loss = torch.sum
    def calls():
        for step in range(4):
            yield (torch.ones(1, 2),)
            if step % 2:
                optimizer.step()
                optimizer.zero_grad()
"""
TIMED = (
    "import time\ndef model(x):\n    return {'y': x + 1, 'seconds': 1.0 + 9 * torch.compiler.is_compiling()}\n"
    + X
)
HEALTHY = {
    "trains": (TRAINING, "expect.outputs = [[[2]], [[2]], [[1]], [[1]]]", ["compile.aot_eager", "export.nonstrict"]),
    "imported": (f"from library import predict as model\n{X}", "", ["compile.aot_eager", "export.strict", "export.nonstrict"]),
    "unnamed": (f"torch.spare = torch.randn(2, requires_grad=True)\nmodel = lambda x: x * torch.spare\nloss = torch.sum\n{X}", "", ["compile.aot_eager"]),
    "installed": (f"from installed import double as model\n{X}", "", ["compile.eager"]),
    "start_time": (f"import time\nstarted = time.time_ns()\nmodel = lambda x: x + (started > 0)\n{X}", "", ["compile.eager"]),
    "timed": (TIMED, """ignore = [{ check = "values", place = "output['seconds']", reason = "a clock" }]""", ["compile.eager"]),
    "selection": ("def model(x):\n    keep = torch.sigmoid(x * 1.7) > 0.7\n    return keep.sum().item(), keep.int()\nargs = (torch.randn(8192).half(),)", "", ["compile.inductor"]),
    "branches": ("def model(x):\n    return torch.cond(x.sum() > 0, lambda v: v * 1.7 - v.sin() * 3.1, lambda v: v * 1.3 - v.sin() * 2.9, (x,))\nargs = (torch.randn(512).bfloat16(),)", "", ["compile.inductor"]),
    "inner_rounding": ("def model(a, b, x, t):\n    return torch.lerp(a, b, 0.3), torch.nn.functional.cross_entropy(x * 1.1, t)\nt = torch.arange(4)\nargs = (*torch.randn(2, 200_000) * 1e3, (torch.eye(4, 10) * 11 + torch.randn(4, 10)).requires_grad_(), t)", "", ["compile.inductor"]),
    "addresses": (f"model, seen = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(5))), {{}}\nmodel.name, model.biases = f'm{{id(model)}}', {{one.bias for one in model}}\nmodel[0].register_forward_hook(lambda module, given, out: seen.update({{id(module): out.detach()}}))\n{X}", "", ["compile.aot_eager"]),
    "far_from_zero": ("model = lambda x: x.var(-1)\nargs = (torch.randn(8, 1000) + 1e4,)", "", ["compile.inductor"]),
    "cached": (f"import functools\ntable = functools.cache(lambda n: torch.arange(n))\nmodel = lambda x: x + table(1)\n{X}", "", ["compile.eager"]),
    "declared_misfit": ("model = lambda x: x", "expect.raises = 'TypeError'", ["eager"]),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_project):
    project = module_project
    project.write(
        "pyproject.toml",
        "[tool.pytest.ini_options]\npythonpath = ['site-packages']\n[tool.torchcase]\npreload = ['torch._dynamo']",
    )
    for name, text in {"_wrong": WRONG, "library": LIBRARY, "site-packages/installed": INSTALLED}.items():
        project.write(f"{name}.py", text)
    for name, (body, _) in FAULTY.items():
        project.add(name, f"from _wrong import *\n{body}", modes=["compile.wrong"])
    for name, (body, header, modes) in HEALTHY.items():
        project.add(name, body, header, modes)
    project.add("other_place", TIMED, HEALTHY["timed"][1].replace("seconds", "second"), ["compile.eager"])
    project.add(
        "kwarg", f"def model(x, k=1):\n    return x * k\n{X}\nkwarg = dict(k=2)\nfor call in ():\n    call()"
    )
    constant = TRAINING.replace(
        "model = torch.nn.Linear(2, 1, bias=False)", "net = torch.nn.Linear(2, 1, bias=False)"
    ).replace("model.", "net.")
    project.add(
        "trains_a_constant",
        f"{constant}    weights = [net.weight]\n    model = lambda x: x @ weights[0].T",
        modes=["export.nonstrict"],
    )
    internal = "torch._dynamo.variables.TensorVariable.call_method = lambda *given: {}[0]\ndef inner(x):\n    return x.cos()\nmodel = lambda x: inner(x)\n"
    project.add("internal_error", internal + X, modes=["compile.eager"])
    return project.run("--device", "cpu")


@pytest.mark.parametrize("name", FAULTY)
def test_the_fault_is_found_where_it_is(run, name):
    cell = run.cell(name, "compile.wrong")
    places = {f"{found.check} {found.place}"[: 20 if "<" in found.place else None] for found in cell.findings}
    assert places == FAULTY[name][1], cell


@pytest.mark.parametrize("name", HEALTHY)
def test_the_healthy_program_passes_without_a_warning(run, name):
    for mode in HEALTHY[name][2]:
        cell = run.cell(name, mode)
        assert (cell.verdict, cell.warnings) == ("pass", ()), cell
        assert not any(entry.from_call for entry in cell.not_compared)


@pytest.mark.parametrize(
    ("name", "mode", "check", "place"),
    [
        ("cached", "compile.eager", "state", "table"),
        ("timed", "compile.eager", "values", "output['seconds']"),
        ("beside_a_wrong_output", "compile.wrong", "gradients", "args[0]"),
    ],
)
def test_a_place_that_is_not_compared_is_listed(run, name, mode, check, place):
    assert (check, (place,)) in [(entry.check, entry.places) for entry in run.cell(name, mode).not_compared]


def test_calls_after_a_constant_has_changed_are_listed(run):
    assert 2 in [entry.from_call for entry in run.cell("trains_a_constant", "export.nonstrict").not_compared]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("installed", "installed:cache: the calls write to it"), ("timed", "ignored: a clock")],
)
def test_the_reason_quotes_the_users_words(run, name, reason):
    assert any(reason in entry.reason for entry in run.cell(name, "compile.eager").not_compared)


def test_an_ignored_place_covers_no_other(run):
    assert run.cell("other_place", "compile.eager").verdict == "fail"


def test_only_an_unused_near_miss_is_an_error(run):
    cell = run.cell("kwarg")
    assert cell.verdict == "error" and "nothing uses `kwarg`" in cell.reason and "`kwargs`" in cell.reason


def test_an_internal_error_of_dynamo_keeps_the_users_stack(run):
    (finding,) = run.cell("internal_error", "compile.eager").findings
    assert finding.actual == "InternalTorchDynamoError" and "in inner: return x.cos()" in finding.detail


@pytest.mark.parametrize("name", ["inner_import", "retained_argument"])
def test_repro_reaches_it(run, module_project, run_script, name):
    root = module_project.root
    cell, script = f"{root}/cases/{name}.py::compile.wrong-cpu", root / f"{name}_script.py"
    assert (
        main(["repro", cell, "--results", str(root / "torchcase-results/results.json"), "-o", str(script)])
        == 0
    )
    ended = run_script(script, root)
    assert ended.status and "AssertionError" in ended.output, ended.output
