"""One small program in every variant of where its code lives, its size, its dtype and its randomness."""

import itertools
import random
import textwrap
from dataclasses import astuple, dataclass

# What each does to a value `v`. `rounded` is no fault: it computes in float64 and rounds once.
FAULTS = {
    "negated": "-v",
    "zeroed": "v * 0",
    "tenth_more": "v * 1.1",
    "largest_doubled": "v + v * (v.abs() == v.abs().max())",
    "rounded": "v",
}
# The check that must find a fault in each part.
CHECKS = {"output": "values", "gradient": "gradients", "state": "state"}
SIZES = (1e-8, 1e-4, 1.0, 1e4)
DTYPES = ("float64", "float32", "bfloat16", "float16")
RANDOMNESS = {
    "none": "hidden",
    "dropout": "torch.nn.functional.dropout(hidden, 0.2)",
    "normal": "hidden + torch.normal(torch.zeros_like(hidden), 0.1)",
}

# The backend knows each part by the method that is called on it.
_STEP = """\
hidden = torch.tanh(x @ {weight}.contiguous() / 4)
out = ({drawn}) * {size}
{seen}["mean"] = out.mean(0).detach()
return out.clone()"""
_WEIGHT = "torch.nn.Parameter(torch.randn(16, 16).to(torch.{dtype}))"
_INLINE = "weight, seen = {new_weight}, {{}}\n\ndef model(x):\n{step}"
PLACES = {
    "inline": _INLINE,
    "imported": _INLINE,
    "method": "class Scorer:\n    def __init__(self):\n        self.weight, self.seen = {new_weight}, {{}}\n\n"
    "    def score(self, x):\n{deeper}\n\nmodel = Scorer().score",
    "closure": "def build():\n    weight, seen = {new_weight}, {{}}\n\n"
    "    def score(x):\n{deeper}\n\n    return score\n\nmodel = build()",
    "hook": "weight, seen = {new_weight}, {{}}\n\ndef hook(module, given, x):\n{step}\n\n"
    "model = torch.nn.Sequential(torch.nn.Softsign())\nmodel[0].register_forward_hook(hook)",
}

_CASE = """\
# /// script
# [tool.torchcase]
# modes = ["compile.planted"]
# devices = ["cpu"]
# min_graphs = 1
# ///
import torch

def fault(v):
    return {fault}

class Wrong(torch.autograd.Function):
    forward = staticmethod(lambda ctx, v: fault(v) if {part!r} != "gradient" else v.clone())
    backward = staticmethod(lambda ctx, grad: fault(grad) if {part!r} == "gradient" else grad)

def wrong(v):
    return Wrong.apply(v)

def precise(x, weight):
    return (x.double() @ weight.double()).to(x.dtype) * (1 + torch.finfo(x.dtype).eps / 2)

@torch._dynamo.register_backend
def planted(graph, examples):
    for node in graph.graph.nodes:
        if node.target == {marker!r}:
            node.op, node.target = "call_function", wrong
        elif getattr(node.target, "__name__", "") == "matmul":
            node.target = precise
    graph.recompile()
    return graph

{program}

args = (torch.randn(8, 16).to(torch.{dtype}),)
"""
_MARKERS = {"output": "clone", "gradient": "contiguous", "state": "detach"}


@dataclass(frozen=True)
class Variant:
    fault: str
    part: str
    place: str
    size: float
    dtype: str
    randomness: str

    @property
    def name(self):
        return "_".join(map(str, astuple(self))).replace("-", "m").replace(".", "_")

    @property
    def check(self):
        return None if self.fault == "rounded" else CHECKS[self.part]

    def write(self, folder):
        owner = "self." if self.place == "method" else ""
        step = _STEP.format(
            weight=f"{owner}weight", seen=f"{owner}seen", drawn=RANDOMNESS[self.randomness], size=self.size
        )
        program = PLACES[self.place].format(
            new_weight=_WEIGHT.format(dtype=self.dtype),
            step=textwrap.indent(step, " " * 4),
            deeper=textwrap.indent(step, " " * 8),
        )
        if self.place == "imported":
            (folder / f"_{self.name}.py").write_text(f"import torch\n{program}\n")
            program = f"from _{self.name} import model"
        fields = {"fault": FAULTS[self.fault], "part": self.part, "marker": _MARKERS[self.part]}
        (folder / f"{self.name}.py").write_text(_CASE.format(program=program, dtype=self.dtype, **fields))

    def is_judged_rightly(self, cell):
        """Found by its own check and by no other, or with no fault, passed without a warning."""
        return {finding.check for finding in cell.findings} == {self.check} - {None} and (
            cell.verdict == "fail" if self.check else cell.verdict == "pass" and not cell.warnings
        )


def variants(count=None, seed=0):
    every = itertools.starmap(Variant, itertools.product(FAULTS, CHECKS, PLACES, SIZES, DTYPES, RANDOMNESS))
    # float16 cannot hold 1e-8, and `rounded` is the same in every part.
    kept = [
        one
        for one in every
        if (one.dtype, one.size) != ("float16", 1e-8) and (one.check or one.part == "output")
    ]
    return random.Random(seed).sample(kept, count) if count else kept
