"""A cell passes only if it was checked: each row is a program that is easy to pass unseen, or to fail unjustly."""

import pytest
from msgspec.structs import replace

from expected_findings import assert_findings, found
from torchcase.author.bless.bounds import bounded, identified
from torchcase.case.declaration import Known
from torchcase.cli import main
from torchcase_reports.formats.results import Finding, Magnitude

BACKENDS = """\
import copy, os, threading, time, unittest
import torch
import torch._dynamo

check, graphs = unittest.TestCase(), []

def negating(graph, examples):
    return lambda *inputs: [-out if torch.is_tensor(out) else out for out in graph(*inputs)]

def second_wrong(graph, examples):
    graphs.append(graph)
    return graph if len(graphs) == 1 else negating(graph, examples)

def last_place(graph, examples):
    return lambda *inputs: [out * (1 + 2e-7) for out in graph(*inputs)]

def refusing_half(graph, examples):
    if any(getattr(one, "dtype", None) == torch.float16 for one in examples):
        raise NotImplementedError("no half")
    return negating(graph, examples)

def unseeded(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(int.from_bytes(os.urandom(4), "big")))

def call_twice(function):
    function(torch.ones(2))
    assert len(graphs) == 1
    function(torch.ones(3))

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, v):
        return self.linear(v).sin() if self.training else self.linear(v).exp()

    def generate(self, v):
        return self.forward(v)

torch._dynamo.register_backend(negating, name="negating")
torch._dynamo.register_backend(refusing_half, name="refusing_half")
"""
SECOND = "f = torch.compile(lambda v: v.exp(), backend=second_wrong, dynamic=False)\nf(torch.ones(2))\n"
WRONG, RIGHT = (
    f"f = torch.compile(lambda v: v.exp(), backend={name!r}, dynamic=False)\n"
    for name in ("negating", "eager")
)
POOL = "from concurrent.futures import ThreadPoolExecutor\n"
AUTOGRAD = "v = torch.ones(2, requires_grad=True)\nloss = v.sin().sum()\nwith torch._dynamo.compiled_autograd._enable({}):\n    loss.backward()"
AHEAD = "torch._dynamo.config.enable_aot_compile = True\ndef g(v):\n    return v + {}\nf = torch.compile(g, fullgraph=True, backend='aot_eager').aot_compile(((torch.ones(2),), {{}}))\n"
JOINT = """
import contextlib
from torch._functorch.aot_autograd import aot_compile_joint_with_descriptors, aot_export_joint_with_descriptors
net, v = Net(), torch.ones(2)
with contextlib.ExitStack() as stack:
    joint = aot_export_joint_with_descriptors(stack, net, (v,))
"""
NO_HALF = found("raises", call=1, actual="BackendCompilerFailed", words="no half")
# Each with all of its findings.
SCRIPTS = {
    "unittest_assert": (SECOND + "check.assertEqual(len(graphs), 1)\ngraphs[0].code\nf(torch.ones(3))", [found("values", call=2)]),
    "assert_in_a_helper": ("call_twice(torch.compile(lambda v: v.exp(), backend=second_wrong, dynamic=False))", [found("values", call=2)]),
    "assert_in_a_loop": ("f = torch.compile(lambda v: v.exp(), backend=second_wrong, dynamic=False)\ndef main():\n    for n in (1, 2):\n        f(torch.ones(n + 1))\n        assert len(graphs) == n\nmain()", [found("values", call=2)]),
    "expects_a_refusal": ("def g(v):\n    print(end='')\n    return v\nwith check.assertRaises(Exception):\n    torch.compile(g, fullgraph=True, backend='eager')(torch.ones(2))\n" + WRONG + "f(torch.ones(2))", [found("values", call=2)]),
    "assert_on_the_wrapper": ("net = torch.compile(Net(), backend='negating')\nassert type(net).__name__ == 'OptimizedModule'\nnet(torch.ones(2))", [found("values", call=1)]),
    "limit_with_the_log_off": ("import logging\nlogging.disable()\ntorch._dynamo.config.recompile_limit = 1\n" + RIGHT + "f(torch.ones(2))\nf(torch.ones(3))", [found("unchecked", words="hit its recompile limit")]),
    "only_when_compiled": (SECOND + "if graphs:\n    f(torch.ones(3))", [found("unchecked", aspect="unpaired")]),
    "threads": (POOL + RIGHT + "with ThreadPoolExecutor(3) as pool:\n    outs = list(pool.map(f, [torch.randn(2 + n % 2) for n in range(9)]))", []),
    "threads_wrong": (POOL + SECOND + "with ThreadPoolExecutor(3) as pool:\n    list(pool.map(f, [torch.randn(3) for _ in range(6)]))", [found("values", place="output")]),
    "waits_for_a_thread": (POOL + RIGHT + "@torch.compiler.disable\ndef elsewhere(v):\n    with ThreadPoolExecutor(1) as pool:\n        return pool.submit(f, v).result()\ntorch.compile(lambda v: elsewhere(v + 1), backend='eager')(torch.ones(2))", []),
    "forked": ("import multiprocessing\n" + SECOND + "child = multiprocessing.get_context('fork').Process(target=f, args=(torch.ones(2),))\nchild.start()\nchild.join()", [found("unchecked", aspect="process")]),
    "shallow_copy": ("net = torch.compile(Net(), backend=second_wrong)\nnet(torch.ones(2))\ncopy.copy(net).eval()(torch.ones(2))", [found("values", call=2)]),
    "averaged_copy": ("net = torch.nn.Sequential(torch.compile(Net(), backend=second_wrong))\nnet(torch.ones(2))\ntorch.optim.swa_utils.AveragedModel(net).eval()(torch.ones(2))", [found("values", call=2)]),
    "healthy_copy": ("net = torch.compile(Net(), backend='aot_eager')\ntwin = copy.deepcopy(net)\nassert twin.linear.weight is not net.linear.weight\ncopy.deepcopy(twin)(torch.ones(2)).sum().backward()", []),
    "pickled": ("import pickle\nnet = torch.compile(Net(), backend='eager')\nnet(torch.ones(2))\npickle.loads(pickle.dumps(net)).eval()(torch.ones(2))", [found("unchecked", aspect="no site")]),
    "vmap": ("f = torch.compile(lambda v: v + torch.compiler.is_compiling(), backend='eager')\ntorch.vmap(f, in_dims=1)(torch.ones(2, 3))", [found("values", differing=6, total=6)]),
    "transforms": (RIGHT + "v = torch.randn(2, 3)\nf(v)\ntorch.vmap(torch.vmap(f), in_dims=1)(v)\ntorch.func.jvp(f, (v,), (v,))\ntorch.func.grad(lambda u: f(u).sum())(v)\ntorch.func.jacfwd(f)(v)", []),
    "jvp": ("f = torch.compile(lambda v: (v * 1).detach() if graphs else v * 1, backend=second_wrong)\nf(torch.ones(2))\ntorch.func.jvp(f, (torch.ones(2),), (torch.ones(2),))", [found("gradients", place="output.tangent")]),
    "tangent_lost_by_inductor": ("from torch.autograd import forward_ad\nwith forward_ad.dual_level():\n    torch.compile(lambda v: (v ** 2).sum())(forward_ad.make_dual(torch.ones(3), torch.ones(3)))", [found("gradients", place="output.tangent")]),
    "only_traced": (RIGHT + "from torch.fx.experimental.proxy_tensor import make_fx\ntorch._dynamo.config.error_on_nested_fx_trace = False\nmake_fx(f)(torch.ones(2))", [found("unchecked", aspect="unrecorded", words="under a tracer")]),
    "late_after_drift": ("late = False\nf = torch.compile(lambda v: v * (1.01 if not late else 1.02 + torch.compiler.is_compiling()), backend=last_place)\nv = torch.ones(2)\nfor step in range(160):\n    late = step > 150\n    v = f(v)", [found("values", call=101)]),
    "late_and_right": ("late = False\nf = torch.compile(lambda v: v * (1.01 if not late else 1.02), backend=last_place)\nv = torch.ones(2)\nfor step in range(160):\n    late = step > 150\n    v = f(v)", []),
    "unseeded": (WRONG + "f(unseeded(4))", [found("values", call=1)]),
    "unseeded_and_right": ("net = Net()\nnet.linear.weight.data = unseeded(2, 2)\nv = unseeded(2)\nexpected = net(v)\nout = torch.compile(net, backend='aot_eager')(v)\ntorch.testing.assert_close(out, expected)\nout.sum().backward()", []),
    "unseeded_size": (RIGHT + "f(unseeded(2 + os.urandom(1)[0]))", []),
    "generate": ("torch.compile(Net(), backend='negating').generate(torch.ones(2))", [found("unchecked", aspect="bypassed", words="`generate` runs the uncompiled module")]),
    "generate_in_place": (RIGHT + "f(torch.ones(2))\nnet = Net()\nnet.compile(backend='negating')\nassert net.generate(torch.ones(2)).shape == (2,)", [found("unchecked", aspect="bypassed", words="never called through its site")]),
    "result_dropped": ("def g(v):\n    return v * 2\ntorch.compile(g, backend='negating')\nassert g(1) == 2", [found("unchecked", aspect="bypassed", words="never through its site")]),
    "never_called": ("torch.compile(lambda v: v * 2)", [found("unchecked", aspect="no graph", words="neither calls")]),
    "asserts_on_the_wrapper": ("net = Net()\nassert torch.compile(net).linear is net.linear", []),
    "behind_an_exception": ("f = torch.compile(lambda v: v.exp(), backend=refusing_half)\nf(torch.ones(2).half())\nf(torch.ones(2))", [NO_HALF, found("values", call=2)]),
    "crash_behind_an_exception": ("torch.compile(lambda v: v.exp(), backend=refusing_half)(torch.ones(2).half())\ntorch.compile(lambda v: v.sin(), backend=lambda graph, _: os._exit(3))(torch.ones(2))", [NO_HALF, found("crash", aspect="exit", actual="3", call=2)]),
    "behind_an_assert": (WRONG + "assert f(torch.ones(2))[0] > 0\ntorch.compile(lambda v: v.double(), backend='negating')(torch.ones(2))", [found("values", call=1), found("values", call=2), found("raises", aspect="raises", during="script", actual="AssertionError")]),
    "wrong_in_a_loop": (WRONG + "v = torch.ones(2)\nfor _ in range(5):\n    v = f(v).sin()", [found("values", place="output", call=1, more_calls=0)]),
    "behind_an_assert_about_the_compiler": (SECOND + "assert len(graphs) == 5\nassert len(graphs) == 6\nf(torch.ones(3))", [found("raises", aspect="shared ending", words="ended by AssertionError, at"), found("raises", aspect="shared ending", words="it fails without the compiler too"), found("values", call=2)]),
    "guarding_assert": (RIGHT + "f(torch.ones(2))\nassert not os.path.exists('pyproject.toml')\nos.abort()", [found("raises", aspect="shared ending", words="it fails without the compiler too")]),
    "one_line": (SECOND + "v = torch.ones(3); assert graphs; f(v)", [found("values", call=2)]),
    "displaced_exception": ("def g(v):\n    if v.sum() > 0:\n        raise RuntimeError('too large')\nwith check.assertRaises(RuntimeError):\n    torch.compile(g, backend=refusing_half)(torch.ones(2).half())", [NO_HALF]),
    "in_a_backward_pass": (WRONG + "class Fused(torch.autograd.Function):\n    forward = staticmethod(lambda context, v: v.clone())\n    backward = staticmethod(lambda context, grad: f(grad))\nFused.apply(torch.ones(2, requires_grad=True)).sum().backward()", [found("values", call=1)]),
    "checkpointed": (RIGHT + "from torch.utils.checkpoint import checkpoint\nv = torch.ones(2, requires_grad=True)\nv.register_hook(f)\nfor again in (True, False):\n    checkpoint(f, v, use_reentrant=again).sum().backward()", []),
    "gradcheck": ("torch.autograd.gradcheck(torch.compile(lambda v: v.sin(), backend='aot_eager'), torch.ones(2, dtype=torch.float64, requires_grad=True))", []),
    "one_site_without_a_graph": (RIGHT + "f(torch.ones(2))\ndef skipped(v):\n    for _ in range(1):\n        print(end='')\n    return v.exp()\ntorch.compile(skipped, backend='negating')(torch.ones(2))", [found("unchecked", aspect="no graph", words="for skipped")]),
    "two_sites_of_one_graph": ("for _ in range(2):\n    torch.compile(Net(), backend='eager')(torch.ones(2))\ntorch.compile(Net(), backend='eager')(torch.ones(2))", []),
    "after_the_last_line": (SECOND + "threading.Timer(0.05, f, (torch.ones(3),)).start()", [found("values", call=2)]),
    "at_exit": (SECOND + "import atexit\natexit.register(f, torch.ones(3))", [found("values", call=2)]),
    "prefixed_keys": ("net = torch.compile(Net(), backend='eager')\nweights = net.state_dict()\nNet().load_state_dict({key[len('_orig_mod.'):]: value for key, value in weights.items()})\nnet.load_state_dict(weights)\nnet(torch.ones(2))", []),
    "seeded_by_the_clock": ("torch.manual_seed(time.time_ns())\ntorch.compile(torch.nn.Dropout(), backend='negating')(torch.ones(64))", [found("values", call=1)]),
    "own_onnx_run": ("import onnxruntime\nclass Mean(torch.nn.Module):\n    def forward(self, v):\n        return v / len(v)\ntorch.onnx.export(Mean(), (torch.ones(2),), 'mean.onnx', dynamo=False, input_names=['v'], dynamic_axes={'v': {0: 'n'}})\nonnxruntime.InferenceSession('mean.onnx').run(None, {'v': torch.ones(5).numpy()})", [found("values", call=2, expected="0.2", actual="0.5")]),
    "onnx_example_that_does_not_fit": ("class Scaled(torch.nn.Module):\n    def forward(self, v, k):\n        return v * k\ntorch.onnx.export(Scaled(), (torch.ones(2), {'k': torch.ones(2)}), 'scaled.onnx', dynamo=False)", [found("unchecked", words="cannot be paired")]),
    "compiled_autograd": (AUTOGRAD.format("torch.compile(backend='eager')"), []),
    "compiled_autograd_wrong": (AUTOGRAD.format("lambda graph: lambda *given: (graph(*given), v.grad.neg_())[0]"), [found("gradients", place="v.grad")]),
    "aot_compile": (AHEAD.format(1) + "f.save_compiled_function('saved.bin')\nwith open('saved.bin', 'rb') as file:\n    torch.compiler.load_compiled_function(file)(torch.ones(2))", []),
    "aot_compile_wrong": (AHEAD.format("torch.compiler.is_compiling()"), [found("values", call=1)]),
    "joint": (JOINT, []),
    "joint_wrong": (JOINT + "    f = aot_compile_joint_with_descriptors(joint, fw_compiler=lambda graph, _: (run := lambda inputs: [-out for out in graph(*inputs)], setattr(run, '_boxed_call', True))[0])\nf(*net.parameters(), v)", [found("values", call=1)]),
    "leaks_into_a_class": ("class Remembers(torch.nn.Module):\n    last = {}\n    def forward(self, v):\n        type(self).last['v'] = v * 2\n        return v + 1\ntorch.export.export(Remembers(), (torch.ones(2),), strict=False)", [found("source", aspect="leaked", place="Remembers.last")]),
}  # fmt: skip
X = "\nargs = (torch.randn(2),)"
DECLARED = {
    "behind_an_exception": ("class Counts(torch.nn.Module):\n    seen = 0\n    def forward(self, v):\n        self.seen += 1\n        return v * self.seen\nmodel = Counts()\ncalls = [(torch.ones(2).half(),), (torch.ones(2).half(),), (torch.ones(2),)]", "compile.refusing_half", [found("raises", call=1, expected="", actual="BackendCompilerFailed"), found("values", call=3, expected="3.0", actual="-3.0")]),
    "same_own_exception": ("def model(v):\n    if v.sum() < 9:\n        raise ValueError(f'too small: {v}')\n    return v" + X, "compile.aot_eager", []),
    "other_own_exception": ("def model(v):\n    if (v + 1).sum() * torch.compiler.is_compiling() > 0:\n        raise ValueError('too large')\n    raise ValueError('too small')\nargs = (torch.ones(2),)", "compile.eager", [found("raises", expected="ValueError", actual="ValueError", words="(too small), compiled raised ValueError: too large")]),
    "unseeded": ("model = Net()\nmodel.linear.weight.data = unseeded(2, 2)\nargs = (unseeded(2),)", "compile.negating", [found("values", call=1)]),
    "unseeded_weights_exported": ("model = Net()\nmodel.linear.weight.data = unseeded(2, 2)\ncalls = [(unseeded(2),), (unseeded(2),)]", "export.nonstrict.saveload", []),
    "unseeded_number": ("model = lambda v, k: v * k\nargs = (torch.ones(2), time.time() % 1 + 1)", "compile.negating", [found("values", call=1)]),
    "python_generator": ("import random\ntorch.seed()\nscale = random.Random().random() + 1\nmodel = lambda v: v * scale * torch.rand(2)" + X, "compile.negating", [found("values", call=1)]),
    "random_inside": ("draw = torch.compiler.disable(unseeded)\nmodel = lambda v: v.exp() * draw(64, 2)" + X, "compile.eager", [found("unchecked", place="output", words="does not agree with itself")]),
    "lazy_output": ("def model(v):\n    v = v.exp()\n    return v, map(torch.neg, [v])" + X, "compile.eager", [found("unchecked", aspect="unreadable", place="output[1]")]),
    "nan_in_one_call": ("model = lambda v: v.log()\ncalls = [(-torch.ones(2),), (torch.ones(2),)]", "compile.eager", []),
    "nan_in_one_graph": ("model = lambda v: v.log()\ncalls = [(torch.ones(2),), (-torch.ones(2).double(),)]", "compile.eager", [found("unchecked", aspect="NaN", call=2)]),
    "idle_loss": ("model = Net()\ndef loss(output):\n    output.sum()" + X, "compile.eager", [found("unchecked", aspect="loss")]),
    "computed_name": ("total0 = torch.zeros(2)\ndef model(v):\n    globals()['total' + '0'].add_(v * torch.compiler.is_compiling())\n    return v + 1" + X, "compile.eager", [found("state", place="total0")]),
    "inside_an_operator": ("seen = []\n@torch.library.custom_op('rows::note', mutates_args=())\ndef note(v: torch.Tensor) -> torch.Tensor:\n    seen.append(v.clone())\n    return v.clone()\nnote.register_fake(torch.empty_like)\ndef model(v):\n    torch.ops.rows.note(v)\n    return v + 1" + X, "compile.aot_eager", [found("state", place="seen[0]")]),
    "private_attribute": ("def model(v):\n    v._scale = 1 + torch.compiler.is_compiling()\n    return v + 1" + X, "compile.eager", [found("inputs", place="args[0]._scale")]),
    "learning_rate": ("optimizer = torch.optim.SGD(Net().parameters(), lr=0.5)\ndef model(v):\n    optimizer.param_groups[0]['lr'] = 1.0 + torch.compiler.is_compiling()\n    return v + 1" + X, "compile.eager", [found("state", place="optimizer.param_groups[0]['lr']")]),
    "leaks_into_a_global": ("seen = {}\nmodel = Net()\nmodel.linear.register_forward_hook(lambda module, given, out: seen.update(last=out))" + X, "export.nonstrict", [found("source", aspect="leaked", place="seen")]),
}  # fmt: skip
ONNX = {
    "keeps_state": ("class Total(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n        self.register_buffer('total', torch.ones(2))\n    def forward(self, v):\n        return self.total.add_(v) * v.mul_(2)\nmodel, v = Total(), torch.ones(2)\ncalls = [(v,), (v,)]", "", "export.nonstrict.onnx"),
    "own_export": ("net = torch.nn.Sequential(Net(), torch.nn.Dropout())\ntorch.onnx.export(net, (torch.ones(2),), 'net.onnx', dynamo=False)\nassert net.training", "script = true", "as_written"),
}  # fmt: skip


def known(wanted, mode):
    """A finding that is known is spared the runs that look for its stage. Any message has a space."""
    checks = dict.fromkeys(one["check"] for one in wanted)
    entries = (f'{{ mode = "{mode}", check = "{check}", match = " " }}' for check in checks)
    return f"known = [{', '.join(entries)}]"


@pytest.fixture(scope="module")
def run(module_project):
    project, imports = module_project, "from _backends import *\n"
    project.write("cases/_backends.py", BACKENDS)
    for name, (source, wanted) in SCRIPTS.items():
        project.add(
            name, f"{imports}{source}\n", f"script = true\n{known(wanted, 'as_written')}", ["as_written"]
        )
    for name, (body, mode, wanted) in DECLARED.items():
        header = "expect.raises = 'ValueError'" if "own_exception" in name else ""
        project.add(f"declared_{name}", imports + body, f"{header}\n{known(wanted, mode)}", [mode])
    for name, (body, header, mode) in ONNX.items():
        project.add(name, imports + body, header, [mode])
    # These spare each cell the compiler's import, and the runs that look for rounding.
    settings = "preload = ['torch._dynamo']\ntolerance = { rtol = 1e-4, atol = 1e-5 }"
    project.write("pyproject.toml", f"[tool.torchcase]\n{settings}")
    return project.run("--device", "cpu")


def assert_finds(cell, wanted):
    assert (cell.verdict, cell.warnings) == ("known" if wanted else "pass", ()), cell
    assert_findings(cell, *wanted)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script(run, name):
    assert_finds(run.cell(name, "as_written"), SCRIPTS[name][1])
    assert run.cell(name).verdict == "pass"


@pytest.mark.parametrize("name", DECLARED)
def test_a_declared_case(run, name):
    assert_finds(run.cell(f"declared_{name}", DECLARED[name][1]), DECLARED[name][2])


@pytest.mark.parametrize("name", ONNX)
def test_a_sound_onnx_model_passes_with_every_call_compared(run, name):
    cell = run.cell(name, ONNX[name][2])
    assert_finds(cell, [])
    assert cell.calls_compared == cell.calls_made > 0


def test_a_known_exception_may_not_spread_to_more_calls(run):
    finding = run.cell("declared_behind_an_exception", "compile.refusing_half").findings[0]
    entry = bounded(identified(finding), finding)
    assert entry.max_elements == 2 and entry.matches(finding)
    spread = replace(finding.fingerprint, magnitude=Magnitude(3, None))
    assert not entry.matches(replace(finding, magnitude=spread.magnitude, fingerprint=spread))


def test_a_known_exception_is_not_one_that_only_starts_alike():
    entry = Known(check="raises", match="call 1: no lowering for aten.sin")
    messages = [f"{entry.match}{rest}" for rest in ("", ", at a.py:1", "h", "_backward")]
    assert [entry.describes(Finding("raises", message)) for message in messages] == [True, True, False, False]


def test_reports_say_how_many_calls_were_compared(run, module_project):
    cell = run.cell("late_and_right", "as_written")
    assert (cell.calls_compared, cell.calls_made) == (101, 160)
    comment = (module_project.root / "torchcase-results/comment.md").read_text()
    assert "101 of 160 calls" in run.output and "101 of 160 calls" in comment


@pytest.mark.parametrize(
    ("name", "mode"), [("leaks_into_a_global", "export.nonstrict"), ("other_own_exception", "compile.eager")]
)
def test_repro_shows_it(run, module_project, run_script, name, mode):
    root, script = module_project.root, module_project.root / f"cases/_{name}.py"
    results = f"--results={root}/torchcase-results/results.json"
    assert main(["repro", f"{root}/cases/declared_{name}.py::{mode}-cpu", results, "-o", str(script)]) == 0
    ended = run_script(script, root)
    assert ended.status and "AssertionError" in ended.output, ended.output
