"""What a sketch of eager's results must notice, and what it must stay quiet about, in real runs."""

import sys

import msgspec
import pytest

from torchcase_reports.triage.changed_results import compare_sketches

# Each changes `out`, a list of tensors that depend on `x` and on the weights.
EDITS = {
    "none": "pass",
    "scale": "out[0] = out[0] * 1.01",
    "offset": "out[0] = out[0] + 0.01",
    "sign": "out[0] = -out[0]",
    "rows": "out[0] = out[0].roll(1, 0)",
    "two_elements": "out[0] = out[0].flatten()[torch.tensor([1, 0, *range(2, 10_000)])].view(100, 100)",
    "one_element": "out[0] = out[0] + 10 * (torch.arange(10_000) == 4321).view(100, 100)",
    "nan": "out[0] = out[0].masked_fill(torch.eye(100, dtype=torch.bool), float('nan'))",
    "dtype": "out[0] = out[0].double()",
    "shape": "out[0] = out[0].reshape(50, 200)",
    "index": "out[1] = out[1] + (torch.arange(100) == 7)",
    "beside_a_mask": "out[2] = out[2] + 0.1",
    "gradient": "out[0] = out[0] * 2 - out[0].detach()",
    "rounding": "out[0] = (out[0] * 3 + 5 - 5) / 3",
}
NOTICED = [name for name in EDITS if name not in ("none", "rounding")]
EDITED = f"""
    def build(edit, layout):
        net = torch.nn.Linear(100, 100)
        def model(x):
            y = net(x)
            out = [y, y.argmax(1), y.detach().masked_fill(y > 1, -1e9)]
            if layout == "last_call" and (calls.pop(), calls)[1]:
                return out
            exec({EDITS}[edit], globals(), {{"out": out}})
            return out + ([y.detach() + n for n in range(20)] if layout == "pooled" else [])
        calls = [(torch.randn(100, 100),) for _ in range(10 if layout == "last_call" else 1)]
        return {{"model": model, "calls": list(calls)}}
"""
LAYOUTS = ["apart", "pooled", "last_call"]
# Pairs of programs, of which the second is the first after an edit.
PAIRS = {
    "unseeded": ["import os\ndef model(x): return x * 2, x + int.from_bytes(os.urandom(2))"] * 2,
    "unseeded_input": ["import os\nx = x + int.from_bytes(os.urandom(2))\nmodel = torch.sin"] * 2,
    "cancellation": [f"def model(x): return (x / {n} * {n} - x).abs().sum()" for n in (3, 7)],
    "dead_gradient": [
        f"a, b = torch.nn.Linear(50, 50), torch.nn.BatchNorm1d(50)\ndef model(x): return b(a(x) * {n} / {n})"
        for n in (1, 3)
    ],
    "renamed_weights": [
        f"{name} = torch.nn.Sequential(*(torch.nn.Linear(50, 50) for _ in range({layers})))\n"
        f"def model(x): return {name}(x)"
        for layers in (1, 5)
        for name in ("net", "stack")
    ],
    "renamed_output": [
        f"w = torch.ones(50, requires_grad=True)\ndef model(x): return {{{key!r}: x * w}}" for key in "ab"
    ],
    "beside_unseeded": [
        f"import os\ndef model(x): return x * {n}, x + int.from_bytes(os.urandom(2))" for n in (2, 3)
    ],
    "inputs": [f"x = x + {n}\nmodel = torch.sin" for n in (0, 1)],
    "weights": [
        f"torch.manual_seed({n})\nmodel = torch.nn.Linear(50, 2).requires_grad_(False)" for n in (0, 1)
    ],
    "tiny": [f"def model(x): return x * {n}e-9" for n in (1, 2)],
    "huge": [f"def model(x): return x.double().sign() * {n}e308, x[:0], x > 0, 1j" for n in (1.7, -1.7)],
    "one_gradient": [
        "a, b, c = (torch.ones(50, requires_grad=True) for _ in range(3))\n"
        f"def model(x): return x * (a * {n} - a.detach() * {n} + b / 10 + c * 1e-5)"
        for n in (1, 2)
    ],
    "mask": [
        f"def model(x): return torch.full((4, 4), -torch.inf).{half}" for half in ("triu(1)", "tril(-1)")
    ],
    "evaluation": [f"model = torch.nn.Dropout().train({flag})" for flag in (True, False)],
    "module": [
        f"net = torch.nn.Linear(2, 2)\nnet.{name} = 1\ndef model(x): return x, net"
        for name in ("a = net.b", "a")
    ],
    "near_ties": [
        f"def model(x): return (torch.linspace(0, 1, 9999) * 999.8).floor().long(){edit}, x * 1e-9"
        for edit in ("", ".flip(0)")
    ],
    "raises": ["def model(x): return x", "def model(x): raise ValueError"],
    "ignored": [f"def model(x): return x, x * {n}" for n in (2, 3)],
}
IGNORING = 'ignore = [{ check = "values", place = "output[1]", reason = "a sample" }]'


@pytest.fixture(scope="module")
def sketches(module_project):
    module_project.add("edited", EDITED, f"params.edit = {list(EDITS)}\nparams.layout = {LAYOUTS}")
    for name, programs in PAIRS.items():
        for number, program in enumerate(programs):
            body = f"x = torch.randn(8, 50)\n{program}\nargs = (x,)\n"
            module_project.add(f"{name}{number}", body, IGNORING if name == "ignored" else "")
    run = module_project.run("--device", "cpu")
    return {cell.program.removeprefix("cases/").replace(".py", ""): cell.sketch for cell in run.results.cells}


def after_edit(sketches, edit, layout):
    return compare_sketches(*(sketches[f"edited[edit={one},layout={layout}]"] for one in ("none", edit)))


@pytest.mark.parametrize("layout", ["apart", "pooled", "last_call"])
@pytest.mark.parametrize("edit", NOTICED)
def test_it_notices(sketches, edit, layout):
    first = after_edit(sketches, edit, layout).changed[0]
    assert first.place.startswith("gradient" if edit == "gradient" else "output")
    assert (first.calls, first.also_changed) == ("calls 9 to 10" if layout == "last_call" else "call 1", ())


@pytest.mark.parametrize("layout", ["apart", "pooled", "last_call"])
def test_rounding_is_no_change_and_leaves_nothing_out(sketches, layout):
    comparison = after_edit(sketches, "rounding", layout)
    assert (comparison.changed, comparison.not_compared) == ((), ())


@pytest.mark.parametrize(
    ("before", "after", "changed", "is_whole"),
    [
        ("unseeded0", "unseeded1", [], False),
        ("unseeded_input0", "unseeded_input1", [], False),
        ("cancellation0", "cancellation1", [], False),
        ("dead_gradient0", "dead_gradient1", [], True),
        ("renamed_weights0", "renamed_weights1", [], True),
        ("renamed_weights2", "renamed_weights3", [], True),
        ("renamed_output0", "renamed_output1", [], False),
        ("ignored0", "ignored1", [], True),
        ("beside_unseeded0", "beside_unseeded1", [("output[0]", ())], False),
        ("inputs0", "inputs1", [("output", ("inputs",))], True),
        ("weights0", "weights1", [("output", ("weights",))], True),
        ("tiny0", "tiny1", [("output", ())], True),
        ("huge0", "huge1", [("output[0]", ())], True),
        ("one_gradient0", "one_gradient1", [("gradient of a", ())], True),
        ("mask0", "mask1", [("output", ())], True),
        ("evaluation0", "evaluation1", [("output", ("inputs",))], True),
        ("module0", "module1", [], True),
        ("near_ties0", "near_ties1", [("output[0]", ())], True),
        ("raises0", "raises1", [("output", ())], True),
    ],
)
def test_what_an_edit_changes(sketches, before, after, changed, is_whole):
    comparison = compare_sketches(sketches[before], sketches[after])
    assert [(one.place, one.also_changed) for one in comparison.changed] == changed
    assert (not comparison.not_compared) == is_whole


def test_its_size_does_not_follow_the_programs(sketches):
    assert max(len(msgspec.json.encode(sketch)) for sketch in sketches.values()) < 2_500


def test_a_scripts_gradients_are_sketched_and_another_mode_spares_the_repeat(project):
    body = """
        with open("runs", "a") as runs:
            runs.write(".")
        torch.compile(lambda v: v * 2, backend="eager")(torch.ones(3, requires_grad=True))
    """
    project.add("a", body, "script = true", ["eager", "as_written"])
    eager, compiled = project.run("--device", "cpu").results.cells
    (call,) = compiled.sketch
    assert eager.sketch is None
    assert [(one.place, one.rms) for one in call.outputs] == [("output", 2)]
    assert [one.place for one in call.gradients] == ["args[0]"]
    # Each mode runs once as it is, and eager once more for the gradients.
    assert (project.root / "runs").read_text() == "..."


@pytest.mark.releases
def test_a_masked_attention_row_changes_between_releases(project, release_python):
    body = """
        def model(q, mask):
            return torch.nn.functional.scaled_dot_product_attention(q, q, q, attn_mask=mask)
        args = (torch.randn(1, 2, 4, 8), torch.ones(4, 4, dtype=torch.bool).tril(-1))
    """
    project.add("attention", body)
    project.add(
        "steady", "model = torch.nn.TransformerEncoderLayer(8, 2, 16, 0.0)\nargs = (torch.randn(3, 2, 8),)"
    )
    run = project.run("--device", "cpu", "--python", release_python("2.3.0"), "--python", sys.executable)
    assert run.status == 0
    for report in (
        run.output,
        project.comment(),
        (project.root / "torchcase-results/report.html").read_text(),
    ):
        assert report.count("between torch 2.3.0 and 2.13.0") == 1 and "16 NaN" in report
