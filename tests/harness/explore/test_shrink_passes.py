"""The edits that `shrink` proposes, without running any of them under torch."""

import ast
import textwrap

import pytest

from torchcase.explore.shrink.bundle import bundled
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.parts import parts
from torchcase.explore.shrink.passes import definitions, expressions, names, plain, sizes
from torchcase.explore.shrink.passes import statements as statement_passes
from torchcase.explore.shrink.passes.coverage import Coverage
from torchcase.explore.shrink.trees import statements
from torchcase.explore.shrink.writing import formatted, lines_of_code
from torchcase.worker.protocol.exploring import ArgumentSources, Invocation


def draft_of(code, **keys):
    return Draft.of(statements(textwrap.dedent(code)), keys, "compile.eager")


def normal(code):
    return ast.unparse(ast.parse(textwrap.dedent(code)))


PROPOSALS = {
    "an early return drops what only the rest needed": (
        statement_passes.early_returns,
        "import math\ndef g(v): return math.e * v\ndef model(x):\n y = x + 1\n z = g(y)\n return z * 2",
        "def model(x):\n y = x + 1\n return y",
    ),
    "a loop becomes one of its rounds": (
        statement_passes.unwrappings,
        "def model(x):\n for n in (2, 3):\n  x.add_(n)",
        "def model(x):\n n = 3\n x.add_(n)",
    ),
    "an operand stands for its call, and the module that is left over goes": (
        expressions.operands,
        "class N:\n def __init__(self): self.a = A()\n def forward(self, x): return self.a(x)\nmodel = N()",
        "class N:\n def __init__(self):\n  pass\n def forward(self, x):\n  return x\nmodel = N()",
    ),
    "a parameter goes from every call": (
        definitions.idle_parameters,
        "def model(a, b): return b\ncalls = [(1, 2), (3, 4)]",
        "def model(b): return b\ncalls = [(2,), (4,)]",
    ),
    "also from those of a script's compiled function": (
        definitions.idle_parameters,
        "import torch\ndef f(a, b): return b\ng = torch.compile(f)\nprint(g(1, 2))",
        "import torch\ndef f(b): return b\ng = torch.compile(f)\nprint(g(2))",
    ),
    "an inlined function keeps its variables apart": (
        definitions.inlined_calls,
        "def g(v):\n y = v * 2\n return y + 1\ndef model(y):\n return g(y) - y",
        "def model(y):\n y2 = y * 2\n return y2 + 1 - y",
    ),
    "a module without state becomes a function": (
        definitions.classes_as_functions,
        "class Net:\n def forward(self, x): return x\nmodel = Net().eval()",
        "def net(x): return x\nmodel = net",
    ),
    "a size changes in numbers and in recorded tensors alike": (
        sizes.shapes,
        "import torch\nargs = (torch.tensor([[1, 2, 3], [4, 5, 6]]), torch.ones(3))",
        "import torch\nargs = (torch.tensor([[2, 3], [5, 6]]), torch.ones(2))",
    ),
    "generated numbers stay within a probability's range": (
        sizes.generated_tensors,
        "import torch\nargs = (torch.tensor([0.1, 0.2, 0.3, 0.4, 0.9]),"
        " torch.tensor([-1.0, 2.0, 3.0, 4.0, 5.0]))",
        "import torch\nargs = (torch.rand(5), torch.randn(5))",
    ),
    "rounding keeps what is not finite, and the sign of zero": (
        sizes.rounded_tensors,
        "import torch\nargs = (torch.tensor([1.2345, -0.0, -torch.inf, torch.nan]),)",
        "import torch\nargs = (torch.tensor([1.0, -0.0, -torch.inf, torch.nan]),)",
    ),
    "a graph's names become plain": (
        names.plain_names,
        "def model(L_self_parameters_weight_): return L_self_parameters_weight_",
        "def model(weight): return weight",
    ),
    "a custom op keeps its annotations": (
        plain.annotations_and_docstrings,
        "@custom_op('a::b')\ndef b(x: T) -> T:\n 'Text.'\n return x\ndef model(x: T) -> T: return b(x)",
        "@custom_op('a::b')\ndef b(x: T) -> T:\n return x\ndef model(x): return b(x)",
    ),
}


@pytest.mark.parametrize(("one_pass", "before", "after"), PROPOSALS.values(), ids=PROPOSALS)
def test_a_pass_proposes_a_smaller_program(one_pass, before, after):
    draft = draft_of(before)
    proposed = {one.code: one for one in (draft.edited(edit, prunes=True) for edit in one_pass(draft))}
    assert proposed[normal(after)].size < draft.size
    assert draft.code == normal(before)


def test_an_edit_leaves_what_was_unused_before_it():
    draft = draft_of("import registers_an_op\ndef model(x): return -x")
    (edit,) = expressions.operands(draft)
    assert draft.edited(edit, prunes=True).code == normal("import registers_an_op\ndef model(x): return x")


def test_a_backend_is_never_edited():
    backend = "def off(v): return v + 1\n@register_backend\ndef wrong(g, _): return lambda x: off(g(x))\n"
    draft = draft_of(f"{backend}def model(x): return -x")
    proposed = {draft.edited(edit, prunes=True).code for edit in expressions.operands(draft)}
    assert proposed == {draft.code, normal(f"{backend}def model(x): return x")}


def test_what_is_preloaded_is_still_imported():
    assert draft_of("model = abs", preload=["backends.mine", "torch.nn"]).packages == {"backends"}


def test_what_did_not_run_goes_in_one_edit():
    code = (
        "def other(v): return v + 1\ndef model(x):\n if x < 0:\n  x = other(x)\n else:\n  x *= 2\n return x"
    )
    draft, seen, made = draft_of(code), set(), {}
    ran = Coverage(draft)
    exec(ran.instrumented().code, made)
    made["_seen"] = lambda key, value: seen.add(key)
    made["model"](1)
    assert draft.edited(next(ran.edits(seen)), prunes=True).code == normal(
        "def model(x):\n x *= 2\n return x"
    )


def test_build_is_opened_with_the_cells_values():
    code = "def build(size):\n return {'model': abs, 'args': (size,)}"
    (opened,) = plain.without_build(draft_of(code, params={"size": [3]}))
    assert (opened.code, opened.keys) == ("size = 3\nmodel = abs\nargs = (size,)", {})


def test_a_part_has_only_what_it_needs():
    whole = draft_of("import os\nSCALE = 2\ndef f(v): return v * SCALE\nprint(f(os.getpid()))", script=True)
    (part,) = parts(
        whole, [Invocation("_named('__main__', 'f')", calls=[ArgumentSources(["1"]), ArgumentSources(["2"])])]
    )
    assert part.code == normal("SCALE = 2\ndef f(v): return v * SCALE\nmodel = f\ncalls = [(1,), (2,)]")
    assert not part.is_script


def test_a_part_with_the_arguments_layout_is_tried_after_the_plain_one():
    whole = draft_of("import torch\nstorage_1 = None\ndef f(a, b): return a.add_(b)", script=True)
    views = [f"storage_1.as_strided((2,), (1,), {offset})" for offset in (0, 1)]
    exact = ArgumentSources(views, variables={"storage_1": "torch.ones(3)"})
    invoked = Invocation(
        "_named('__main__', 'f')", calls=[ArgumentSources(["torch.ones(2)"] * 2)], exact_calls=[exact]
    )
    made = [{}, {}]
    for part, namespace in zip(parts(whole, [invoked]), made, strict=True):
        exec(part.code, namespace)
    assert [namespace["args"][1].storage_offset() for namespace in made] == [0, 1]
    assert len(list(parts(whole, [invoked], with_layouts=False))) == 1


LIBRARY = {
    "lib.one": "import math as m\nSCALE = 2\ndef scale(v): return v * SCALE + m.floor(0.5)\ndef other(): ...",
    "lib.two": """
        import cmath as m
        SCALE = 10
        TABLE = {}
        TABLE["k"] = 1
        def scale(v):
            from .one import scale as first
            global SCALE
            SCALE += TABLE["k"]
            return first(v) * SCALE + m.sqrt(-1)
        """,
    "lib": "from .two import *\nfrom . import one",
}


def test_a_bundle_computes_the_same_without_the_library(tmp_path):
    files = {}
    for module, code in LIBRARY.items():
        path = tmp_path / ("__init__.py" if module == "lib" else f"{module}.py")
        path.write_text(textwrap.dedent(code))
        files[module] = str(path)
    program = "import lib\nSCALE = 100\ndef model(scale): return lib.scale(scale) + lib.one.scale(SCALE)"
    bundle = next(bundled(draft_of(program), files))
    made = {}
    exec(bundle.code, made)
    assert made["model"](3) == 3 * 2 * 11 + 1j + 200
    assert not bundle.packages
    assert "other" not in made


def test_a_long_tensor_fills_its_lines():
    numbers = [n / 7 for n in range(40)]
    text = formatted(draft_of(f"import torch\nargs = (torch.tensor({numbers}),)"))
    assert normal(text) == normal(f"import torch\nargs = (torch.tensor({numbers}),)")
    assert lines_of_code(text) < 20
    assert max(map(len, text.splitlines())) <= 100
