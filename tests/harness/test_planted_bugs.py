"""Each check catches a deliberately wrong backend or export step, and lets the near misses pass."""

import textwrap
from dataclasses import dataclass

import pytest
from torchcase.modes.names import CHECKS

VECTOR = "def model(v):\n    return v * 2\nargs = (torch.arange(1.0, 101.0),)\n"
LEARNABLE = "def model(v):\n    return v * 2\nargs = (torch.arange(1.0, 5.0, requires_grad=True),)\n"
COUNTER = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
        self.b.weight = self.a.weight
        self.a.bias.requires_grad_(False)
        self.register_buffer("seen", torch.zeros(1))
        self.table = torch.ones(2)
        self.steps = 0
    def forward(self, v):
        self.seen.add_(1)
        return self.b(self.a(v)) + self.table
model, args = Net(), (torch.ones(2),)
"""
# In float32, the sum loses `v` altogether.
CANCELLING = "def model(v):\n    return (v + 1e10) - 1e10 + 30\nargs = (torch.arange(20.0, 24.0),)\n"
DROPOUT = """
def model(v):
    return torch.nn.functional.dropout(v, 0.5).sin(), v.cos()
args = (torch.rand(64),)
"""


@dataclass
class Plant:
    body: str
    mode: str
    # None for a near miss.
    check: str | None
    says: str = ""
    header: str = ""
    stage: str = ""


def backend(program, tamper, check, says="", header=""):
    """`tamper` runs after the real graph, and may change `out`, its first output, or `inputs`."""
    body = f"""{textwrap.dedent(program)}
@torch._dynamo.register_backend
def wrong(graph, examples):
    def run(*inputs):
        out, *rest = graph(*inputs)
        {tamper}
        return (out, *rest)
    return run
"""
    return Plant(body, "compile.wrong", check, says, header, "wrong")


def export_step(tamper, check, says="", program=COUNTER):
    """`tamper` may change `module`, the exported program's, or `model`, the source."""
    body = f"""{program}
real = torch.export.ExportedProgram.module
def module_of(exported, *args, **kwargs):
    module = real(exported, *args, **kwargs)
    {tamper}
    return module
torch.export.ExportedProgram.module = module_of
"""
    return Plant(body, "export.nonstrict", check, says, stage="export")


def lowering(program, wrong, check, says=""):
    """Inductor itself computes `wrong` a little too large."""
    body = f"""{program}
import sys
if "torch._inductor.lowering" in sys.modules:
    from torch._inductor import lowering
    right = lowering.lowerings[torch.ops.aten.{wrong}.default]
    lowering.lowerings[torch.ops.aten.{wrong}.default] = lambda x: lowering.mul(right(x), 1.01)
"""
    return Plant(body, "compile.inductor", check, says, stage="inductor")


def healthy(body, mode="compile.aot_eager", header=""):
    return Plant(body, mode, None, header=header)


def returning(expression, setup=""):
    return f"{textwrap.dedent(setup)}\ndef model(v):\n    w = v * 2\n    return {expression}\nargs = (torch.ones(3),)\n"


PLANTS = {
    "one_percent": backend(VECTOR, "out[41] *= 1.01", "values", "(1 of 100 elements differ; worst at [41])"),
    "one_percent_of_tiny": backend(VECTOR.replace("v * 2", "v * 1e-9"), "out[41] *= 1.01", "values"),
    "one_percent_beside_huge": backend(VECTOR.replace("v * 2", "(v / 4).exp()"), "out[0] *= 1.01", "values"),
    "one_percent_of_three": backend(returning("w * torch.tensor([1.1, 1.1e9, 1.3e9])"), "out[0] *= 1.01", "values"),
    "nan": backend(VECTOR, "out[3] = float('nan')", "values", "eager 8.0, compiled nan"),
    "zero_sign": backend(VECTOR.replace("v * 2", "v * 0"), "out = -out", "values", "compiled -0.0"),
    "integer": backend(VECTOR.replace("v * 2", "v.long() * 10**9"), "out[5] += 1", "values", "6000000001"),
    "python_float": backend(returning("w.sum().item()"), "out = out * 1.01", "values", "eager 6.0"),
    "second_call": backend(
        "def model(v):\n    return v * 2\ncalls = [(torch.ones(2),), (torch.zeros(2),)]",
        "out = out.clamp(min=1)", "values", "output, call 2",
    ),
    "in_dataclass": backend(
        returning("{'k': [Box(w)]}", "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    item: object"),
        "out = out + 1", "values", "output['k'][0].item, call 1",
    ),
    "in_named_tuple": backend(
        returning("Pair(1, w)", "import collections\nPair = collections.namedtuple('Pair', 'n t')"),
        "out = out + 1", "values", "output.t",
    ),
    "complex": backend(returning("w * 1j"), "out = out.conj()", "values", "-2j"),
    "sparse": backend(returning("w.to_sparse()"), "out = out * 3", "values"),
    "numpy": backend(returning("torch._dynamo.disable(torch.Tensor.numpy)(w)"), "out = out * 3", "values"),
    "ill_conditioned": backend(CANCELLING, "out = out + 1", "values", "eager 30.0, compiled 31.0"),
    "dtype": backend(VECTOR, "out = out.double()", "dtype", "eager float32, compiled float64"),
    "shape": backend(VECTOR, "out = out[None]", "shape", "[1, 100]"),
    "empty_shape": backend(returning("w[:0]"), "out = out[None]", "shape"),
    "strides": backend(returning("w.outer(w)"), "out = out.t()", "strides", "(1, 3)"),
    "device": backend(VECTOR, "out = out.to('meta')", "device", "on meta"),
    "type": backend(VECTOR, "out = torch.nn.Parameter(out, False)", "type", "compiled torch.nn.parameter.Parameter"),
    "autograd": backend(LEARNABLE, "out = out.detach()", "autograd", "does not require grad"),
    "gradients": backend(LEARNABLE, "out = out.detach() + (out - out.detach()) * 1.01", "gradients", "args[0]"),
    "gradients_permuted": backend(
        LEARNABLE, "out = out.detach() + (out - out.detach()).flip(0)", "gradients", "gradient of args[0]"
    ),
    "aliasing": backend(returning("v * 1"), "out = inputs[0]", "aliasing", "shares memory with args[0]"),
    "aliasing_across_calls": backend(
        "kept = []\ndef model(v):\n    return v * 2\ncalls = [(torch.ones(2),), (torch.ones(2),)]",
        "kept.append(out); out = kept[0]", "aliasing", "output of call 1",
    ),
    "inputs": backend(VECTOR, "inputs[0].add_(1)", "inputs", "args[0]"),
    "state": backend(COUNTER, "model.seen.add_(1)", "state", "model.seen"),
    "attribute": backend(COUNTER, "model.steps = 7", "state", "model.steps, call 1: eager 0, compiled 7"),
    "observe": backend(VECTOR + "log = []\nobserve = lambda: {'log': log}", "log.append(1)", "observe"),
    "dict_order": backend(
        VECTOR + "d = dict(a=1, b=2)\nobserve = lambda: {'d': d}", "d['a'] = d.pop('a')", "observe", "key order"
    ),
    "raises": backend(VECTOR, "raise KeyError('lost')", "raises", "eager returned, compiled raised KeyError"),
    "raises_in_backward": backend(LEARNABLE, "out.register_hook(lambda grad: 1 / 0)", "raises", "in backward"),
    "stdout": backend(VECTOR, "print('extra')", "stdout", "compiled printed 'extra'"),
    "stdout_from_c": backend(VECTOR + "import ctypes", "ctypes.CDLL(None).puts(b'hi')", "stdout", "'hi'"),
    "default_dtype": backend(VECTOR, "torch.set_default_dtype(torch.float64)", "globals", "default dtype"),
    "autocast": backend(VECTOR, "torch.autocast('cpu').__enter__()", "globals", "autocast"),
    "generator": backend(VECTOR, "torch.rand(1)", "globals", "random generator"),
    "frozen": backend(COUNTER, "model.a.bias.requires_grad_()", "frozen", "model.a.bias"),
    "expect": Plant(VECTOR.replace("101.0", "3.0"), "eager", "expect", "expected 5, got 4.0", "expect.output = [2, 5]"),
    "names": export_step("module.other = module._modules.pop('b'); module.__dict__['b'] = module.other", "names", "b.weight"),
    "ties": export_step("module.b.weight = torch.nn.Parameter(module.a.weight.detach().clone())", "ties"),
    "source": export_step("model.table = torch.zeros(2)", "source", "model.table"),
    "export_state": export_step("module.seen = module.seen + 5", "state", "model.seen"),
    "crash": backend(VECTOR + "import os", "os.abort()", "crash", "SIGABRT"),
    "timeout": backend(VECTOR + "import time", "time.sleep(600)", "timeout", "after 6 s", "timeout = 6"),
    "memory": backend(VECTOR, "inputs = torch.ones(2**29)", "memory", "1,536 MiB", 'memory = "1.5GiB"'),
    "graph_breaks": Plant(
        returning("print('x') or w + 1"), "compile.eager", "graphs", "graph_breaks.py:", "max_graph_breaks = 0"
    ),
    "graph_break_in_loop": Plant(
        "def model(v):\n    for _ in range(2):\n        v = v + 1\n        print('x')\n    return v\nargs = (torch.ones(1),)",
        "compile.eager", "graphs", "print('x')", "max_graph_breaks = 0",
    ),
    "recompiles": Plant(
        "def model(v):\n    return v * 2\ncalls = [(torch.ones(2),), (torch.ones(2).double(),)]",
        "compile.eager", "graphs", "dtype mismatch", "max_graphs = 1",
    ),
    "no_graph": Plant("def model():\n    return 1", "compile.eager", "graphs", "0 graphs", "min_graphs = 1"),
    "beside_dropout": lowering(DROPOUT, "cos", "values", "output[1]"),
    "behind_dropout": lowering(DROPOUT, "sin", "values", "output[0]"),
    "outer_list": backend(
        returning("w * held[0]", "held = [torch.ones(3, requires_grad=True)]"),
        "out = out.detach() + (out - out.detach()) * 2", "gradients", "gradient of held[0]",
    ),
    "outer_dict": backend(returning("w + held['k']", "held = {'k': torch.ones(3)}"), "held['k'].add_(1)", "state"),
    "every_call": backend(
        "def model(v):\n    return v * 2\ncalls = [(torch.ones(2),)] * 3", "out = out + 1", "values", "call 1 and 2 more:"
    ),
    "partly_written": backend(
        returning("fill(w)", "def fill(w):\n    cache = torch.empty(5000)\n    cache[:3] = w\n    return cache"),
        "out[1] += 1", "values", "worst at [1]",
    ),
    "ties_behind_function": export_step(
        "module.net.b.weight = torch.nn.Parameter(module.net.a.weight.detach().clone())", "ties",
        program=COUNTER + "net = model\ndef model(v):\n    return net(v)",
    ),
    "ok_recompile_limit": healthy(
        "def model(v, name):\n    return v * len(name)\ncalls = [(torch.ones(1), 'x' * n) for n in range(10)]", "compile.eager"
    ),
    "ok_sets_variable": healthy(
        returning("w * w.sum().item()", "import os\nos.environ['TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS'] = '1'"),
        "compile.eager", "max_graph_breaks = 0",
    ),
    "ok_outer_parameter_in_loss": healthy(
        returning("w * p", "p = torch.ones(3, requires_grad=True)\nloss = torch.sum"), "export.nonstrict"
    ),
    "ok_last_bit": backend(VECTOR, "out = out.nextafter(out * 2)", None),
    "ok_unit_stride": backend(returning("w[None]"), "out = out.as_strided((1, 3), (99, 1))", None),
    "ok_nan": healthy(returning("w * float('nan'), float('nan'), w / 0")),
    "ok_own_tolerance": backend(VECTOR, "out = out * 1.01", None, header="tolerance.rtol = 0.02"),
    "ok_ignored": backend(VECTOR, "out = out.double()", None, header='ignore = [{ check = "dtype", reason = "r" }]'),
    "ok_cycle": healthy(returning("loop(w)", "def loop(w):\n    items = [w]\n    items.append(items)\n    return items")),
    "ok_views": healthy(returning("v[1:], w, w[:2], v")),
    "ok_module": healthy(COUNTER),
    "ok_module_exported": healthy(COUNTER, "export.nonstrict"),
    "ok_module_unflattened": healthy(COUNTER, "export.nonstrict.unflatten"),
    "ok_outer_module": healthy(returning("layer(w)", "layer = torch.nn.Linear(3, 2)"), "export.nonstrict"),
    "ok_outer_module_strict": healthy(returning("layer(w)", "layer = torch.nn.Linear(3, 2)"), "export.strict"),
    "ok_outer_parameter": healthy(returning("w * p", "p = torch.ones(3, requires_grad=True)"), "export.nonstrict"),
    "ok_keywords_and_shapes": healthy(
        "def model(x, *, by):\n    return x * by\nkwargs = {'by': 2}\ncalls = [(torch.ones(3),), (torch.ones(5),)]\n"
        "dynamic_shapes = {'x': {0: torch.export.Dim('n')}, 'by': None}", "export.strict",
    ),
    "ok_non_leaf_input": healthy(
        "def model(v):\n    return v.sin()\nargs = (torch.ones(3, requires_grad=True).exp(),) ", "export.nonstrict"
    ),
    "ok_printed_grad_fn": healthy(LEARNABLE.replace("return v * 2", "print(v * 2, object())\n    return v * 3")),
    "ok_own_backward": healthy(LEARNABLE.replace("return v * 2", "loss = v.exp().sum()\n    loss.backward()\n    return loss")),
    "ok_clock": healthy(returning("w, time.time_ns()", "import time")),
    "ok_uninitialised": healthy(returning("w, torch.empty(5000)"), "compile.inductor"),
    "ok_opaque": healthy(returning("w, threading.Lock()", "import threading")),
    "ok_dropout": healthy(DROPOUT, "compile.inductor"),
    "ok_coin": healthy(returning("w * (torch.rand(()) < 0.85)"), "compile.inductor"),
    "ok_seeds_itself": healthy(returning("torch.manual_seed(5) and torch.rand(3) + w"), "compile.inductor"),
    "ok_random_inputs": healthy(
        DROPOUT.replace("args = (torch.rand(64),)", "calls = ((torch.rand(64),) for _ in range(2))"), "compile.inductor"
    ),
    "ok_generator_edits_source": healthy(
        "model = torch.nn.LeakyReLU(0.1)\ndef calls():\n    yield (-torch.ones(2),)\n"
        "    model.negative_slope = 0.5\n    yield (-torch.ones(2),)", "export.nonstrict",
    ),
    "ok_sparse_non_leaf": healthy(
        "def model(s, v):\n    return torch.sparse.mm(s, v)\n"
        "args = (torch.eye(2, requires_grad=True).to_sparse_csr(), torch.ones(2, 2))", "export.nonstrict",
    ),
    "ok_uncopyable_argument": healthy(
        "class Once(torch.Tensor):\n    def __deepcopy__(self, memo):\n        raise KeyError\n"
        "def model(v):\n    return torch.ones(v.shape)\nargs = (torch.ones(2).as_subclass(Once),)", "export.nonstrict",
    ),
    "ok_declared_error": healthy(returning("w[7]"), "export.nonstrict", 'expect.raises = "LookupError"'),
    "ok_export_prints": healthy(returning("print('hi') or w"), "export.nonstrict", 'expect.stdout = "hi"'),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_project):
    for name, plant in PLANTS.items():
        module_project.add(name, plant.body, plant.header, modes=[plant.mode])
    return module_project.run("--device", "cpu")


def cell_of(run, name):
    return run.cell(name, PLANTS[name].mode)


def test_every_check_has_a_planted_bug():
    assert {plant.check for plant in PLANTS.values()} == {*CHECKS, None}


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if plant.check])
def test_the_bug_is_reported_once_by_its_check(run, name):
    plant, cell = PLANTS[name], cell_of(run, name)
    assert (cell.verdict, [finding.check for finding in cell.findings]) == ("fail", [plant.check]), cell
    (finding,) = cell.findings
    assert plant.says in finding.message
    assert finding.symptom and finding.symptom in finding.message
    assert finding.stage == (plant.stage or finding.stage)


@pytest.mark.parametrize("name", [name for name, plant in PLANTS.items() if not plant.check])
def test_the_near_miss_passes(run, name):
    assert cell_of(run, name).verdict == "pass", cell_of(run, name)


@pytest.mark.parametrize(
    ("name", "check", "reason", "warns"),
    [
        ("ok_clock", "values", "output[1]: eager does not agree with itself", True),
        ("ok_opaque", "values", "output[1]: a lock shows no contents", True),
        ("ok_dropout", "values", "output[0]: it depends on Inductor's own random numbers", False),
        ("ok_dropout", "globals", "random generator", False),
        ("ok_export_prints", "stdout", "side effects", False),
        ("ok_export_prints", "expect", "side effects", False),
        ("ok_generator_edits_source", "values", "calls after call 1", False),
        ("ok_own_backward", "gradients", "freed its graph", False),
        ("ok_ignored", "dtype", "ignored: r", False),
    ],
)
def test_what_was_not_compared_is_said(run, name, check, reason, warns):
    cell = cell_of(run, name)
    assert any(entry.check == check and reason in entry.reason for entry in cell.not_compared), cell
    assert bool(cell.warnings) == warns


def test_calls_past_the_recompile_limit_are_flagged(run):
    assert cell_of(run, "ok_recompile_limit").warnings == (
        "Dynamo hit its recompile limit, so some code ran uncompiled",
    )


def test_a_traceback_holds_only_the_users_code(run):
    (finding,) = cell_of(run, "raises").findings
    assert all(line.startswith("cases/raises.py:") for line in finding.detail.splitlines())
    assert "raise KeyError('lost')" in finding.detail


def test_a_finding_says_when_eager_is_far_from_float64_too(run):
    hinted = [
        name
        for name in PLANTS
        if any("may be ill-conditioned" in finding.detail for finding in cell_of(run, name).findings)
    ]
    assert hinted == ["ill_conditioned"]


def test_a_hang_shows_where_it_hung(run):
    assert "time.sleep(600)" in cell_of(run, "timeout").findings[0].detail


def test_text_gets_a_diff(run):
    assert cell_of(run, "stdout").findings[0].detail == "--- eager\n+++ compiled\n+extra"
