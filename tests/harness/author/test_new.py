import ast
import io
import json
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchcase.author.new.conversion import convert
from torchcase.author.new.report import BugReport
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.cli import main
from torchcase_reports.errors import UserError

REPORTS = sorted(Path(__file__).with_name("reports").iterdir())
F = "def f(x):\n    return x + 1\n"
CALL = "torch.compile(f)(torch.ones(2))\n"
SCRIPT = f"import torch\n{F}{CALL}"
OTHER = SCRIPT.replace("x + 1", "x - 1")


def fenced(code):
    return f"```python\n{textwrap.dedent(code)}```\n"


def converted(*parts, pick=1):
    """A part that ends in a line break is code."""
    text = "\n".join(fenced(part) if part.endswith("\n") else part for part in parts)
    return convert(BugReport("r.md", text), pick)


def body(*parts, **options):
    return converted(*parts, **options).text.partition("\n# ///\n")[2]


def said(*parts, **options):
    return "\n".join(converted(*parts, **options).notes)


@pytest.fixture
def header(tmp_path):
    def read(*parts):
        (tmp_path / "c.py").write_text(converted(*parts).text)
        return read_case(tmp_path / "c.py", tmp_path, {}, check_names()).header

    return read


@pytest.fixture
def run(monkeypatch):
    """Runs a converted case on a torch that only notes what its compiled programs are given."""

    def start(*parts):
        seen = []
        torch = SimpleNamespace(
            compile=lambda program: seen.append,
            empty=lambda size: SimpleNamespace(device=SimpleNamespace(type="cpu")),
            cuda=SimpleNamespace(is_available=lambda: False, device_count=lambda: 0),
        )
        monkeypatch.setitem(sys.modules, "torch", torch)
        exec(compile(converted(*parts).text, "case", "exec"), {"__name__": "__main__"})
        return seen

    return start


def test_the_program_is_kept_as_written():
    program = "import torch\n@torch.compile(\n  dynamic=True)\ndef f( x ,y = 1e-3 ):  # Mine.\n"
    program += (
        "\ts = '''é\n b'''\n\n\tassert s;print(f'{x!r:>4}')\n\treturn (x\n  + y)\nprint(f(torch.ones(2)))\n"
    )
    header = "# /// script\n# [tool.torchcase]\n# script = true\n# ///\n"
    assert convert(BugReport("r.py", program, "It fails")).text == f'"""It fails"""\n\n{header}{program}'


@pytest.mark.parametrize(
    ("lead_in", "code", "reason"),
    [
        ("It prints:", "tensor([2., 2.])\nRuntimeError: boom\n", "output or logs"),
        ("Here:", "    return x + 1\n", "an excerpt"),
        ("Here:", CALL, "an excerpt"),
        (
            "The graph:",
            "def forward(self, a):\n    b = a + 1;  a = None\n    return (b,)\n",
            "generated code",
        ),
        ("In torch:", "if value.is_constant():\n    return ConstantVariable(1)\n", "a part of a function"),
        ("In torch:", "shape = tx.output.shape_env\n", "code that uses `tx`"),
        ("In torch:", "@register_lowering(aten.add)\ndef lower(a): ...\n", "code that the program does not"),
        ("A workaround:", "def f(x):\n    return 1 + x\n", "a fix or a workaround"),
        ("It works with:", "torch._dynamo.config.specialize_int = True\n", "code that the program does not"),
        ("Then:", "torch.compile(f)(my_batch)\n", "code that uses `my_batch`"),
        ("So:", "+++ b/torch/_dynamo/a.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n", "a diff that adds no program"),
    ],
)
def test_what_is_no_part_of_the_program_is_left_out_and_named(lead_in, code, reason):
    assert body(SCRIPT, lead_in, code) == SCRIPT
    assert f"left out: {reason}" in said(SCRIPT, lead_in, code)


def test_a_timed_call_is_kept_and_a_switched_off_one_is_named():
    code = f"import torch\n{F}%timeit -n 5 {CALL}# f(1)  # uncomment to see it\n"
    assert f"\n{CALL}" in body(code) and "r.md:6: this comment asks for an edit" in said(code)


def test_blocks_that_belong_together_are_joined():
    later = "torch.compile(f, dynamic=True)(torch.ones(3))\n"
    assert body(SCRIPT, "Also with:", later) == f"{SCRIPT}\n{later}"
    assert body(f"import torch\n{CALL}", "where", F) == f"{F}\nimport torch\n{CALL}"
    assert f"# from mine import f\n{CALL}" in body(F, "and main.py:", f"from mine import f\n{CALL}")
    assert body("torch.manual_seed(1)\n", "and", SCRIPT).startswith("import torch\n\ntorch.manual_seed(1)\n")


def test_a_change_that_brings_out_the_bug_is_made_before_the_call():
    changed = body("This works:", SCRIPT, "But this fails:", F.replace("+", "-"))
    assert changed.index("x + 1") < changed.index("x - 1") < changed.index(CALL)
    setting = "torch._dynamo.config.specialize_int = True\n"
    assert body(SCRIPT, "It only fails with:", setting) == f"import torch\n\n{setting}{F}{CALL}"


@pytest.mark.parametrize(
    ("before", "between", "first"),
    [
        ("", "", SCRIPT),
        ("This works:", "", OTHER),
        ("", "It works. Now with a minus:", OTHER),
        ("No error here:", "But here:", OTHER),
        ("Take this:", "That is as expected, but this crashes:", OTHER),
        ("Take this:", "This also fails:", SCRIPT),
        ("A workaround:", "", OTHER),
        ("This fails:", "This does not work:", SCRIPT),
    ],
)
def test_the_likeliest_program_is_taken_and_the_other_offered(before, between, first):
    parts = (before, SCRIPT, between, OTHER)
    assert body(*parts) == first
    assert {first, body(*parts, pick=2)} == {SCRIPT, OTHER}
    assert "--pick 2 converts that" in said(*parts)


def test_a_whole_script_needs_nothing_that_stands_before_it():
    for before in ("import torch\ntorch.ones(2)[5]\n", "@register_lowering(aten.add)\ndef lower(a): ...\n"):
        assert body(before, "Compiled:", SCRIPT) == SCRIPT
    cured = SCRIPT.replace(CALL, f"torch._dynamo.reset()\n{CALL}")
    assert body("This works:", cured, "Without the reset:", SCRIPT) == SCRIPT


def test_the_control_is_not_taken_in_place_of_a_mistyped_reproducer():
    with pytest.raises(UserError, match="not valid Python"):
        converted("This works:", SCRIPT, "This fails:", OTHER.replace("(x):", "(x)"))


def test_a_pick_among_the_calls_of_one_script_keeps_them_all():
    assert body(SCRIPT + CALL, pick=2) == SCRIPT + CALL
    assert "--pick 2 changes nothing" in said(SCRIPT + CALL, pick=2)


def test_a_second_program_borrows_the_imports_of_the_first():
    second = f"{F}torch.compile(f)(ones(2))\n"
    assert "from numpy import ones" in body(f"from numpy import ones\n{SCRIPT}", second, pick=2)


def test_output_amid_the_code_does_not_cut_it_short(run):
    code = (
        "import torch\n!pip list\ng = torch.compile(abs)\ng(1)\ntensor(1., grad_fn=<Abs>)\ng(2)\ntensor(2.)\n"
    )
    assert run(code) == [1, 2]


@pytest.mark.parametrize(
    "code",
    [
        "int('a')  # raises ValueError\ntorch.compile(int)('a')\n",
        ">>> int('a')\nTraceback (most recent call last):\nValueError\n>>> torch.compile(int)('a')\n",
    ],
)
def test_the_case_goes_on_past_an_eager_call_that_should_raise(run, code):
    assert run(code) == ["a"]


def test_a_diff_gives_the_test_that_it_adds_or_changes(run):
    diff = """\
        diff --git a/test/test_a.py b/test/test_a.py
        --- a/test/test_a.py
        +++ b/test/test_a.py
        @@ -9,6 +9,9 @@ class A(TestCase):
                 self.assertTrue(cut_off)

        +    @unittest.expectedFailure
        +    def test_added(self):
        +        torch.compile(abs)('''
        +text''')
        +
             def test_changed(self):
        -        n = 1
        +        n = 2
                 torch.compile(abs)(n)

             def test_untouched(self):
                 cut_off(
        --- a/torch/_dynamo/a.py
        +++ b/torch/_dynamo/a.py
        @@ -1 +1 @@
        +fixed = not_defined
    """
    assert run(diff.rstrip(" ")) == ["\ntext", 2]
    assert convert(BugReport("a.patch", textwrap.dedent(diff))).text.endswith(body(diff.rstrip(" ")))


@pytest.mark.parametrize(
    ("use", "line"),
    [
        ("F.relu", "import torch.nn.functional as F"),
        ("math.pi", "import math"),
        ("TorchDispatchMode", "from torch.utils._python_dispatch import TorchDispatchMode"),
        ("CompileCounter", "from torch._dynamo.testing import CompileCounter"),
        ("run_and_get_code", "from torch._inductor.utils import run_and_get_code"),
        ("make_fx", "from torch.fx.experimental.proxy_tensor import make_fx"),
        ("Unsupported", "from torch._dynamo.exc import Unsupported"),
        ("same", "import same"),
        ("Dim", "from torch.export import Dim"),
        ("grad", "from torch.func import grad"),
        ("Linear", "from torch.nn import Linear"),
        ("config.freezing", "from torch._inductor import config"),
        ("config.patch(specialize_int=True)", "from torch._dynamo import config"),
        ("GPU_TYPE", "GPU_TYPE = torch.empty(0).device.type"),
        ("torch._dynamo.testing.same", "import torch._dynamo.testing"),
        ("torch.fx.experimental.proxy_tensor.make_fx", "import torch.fx.experimental.proxy_tensor"),
    ],
)
def test_a_missing_name_is_supplied(use, line):
    assert f"{line}\n" in body(f"{SCRIPT}print({use})\n")


@pytest.mark.parametrize("name", ["x", "Model", "batch", "get_inputs", "Transformer"])
def test_a_name_of_the_reporters_own_is_not_taken_from_torch(name):
    code = f"{SCRIPT}print({name}, torch.nn.functional.relu)\n"
    assert body(code) == code
    assert said(code) == f"r.md:6: `{name}` is never defined. Define it in the case."


def test_converting_does_not_import_torch():
    code = """
        import sys
        from torchcase.author.new.conversion import BugReport, convert
        assert "import make_fx" in convert(BugReport("r.py", "torch.compile(make_fx)")).text
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


def test_a_future_import_stays_first():
    assert body(F, f'"""Two."""\nfrom __future__ import annotations\n{CALL}').startswith("from __future__")


@pytest.mark.parametrize(
    ("code", "seen"),
    [
        ("def test_a():\n  <G>(1)\ndef test_b():\n  <G>(2)\ntest_b()\n", [2, 1]),
        ("def inner():\n  <G>(1)\ndef show_it():\n  inner()\ndef other(x):\n  <G>(x)\n", [1]),
        ("def test_a(device, tmp_path):\n  <G>((device, tmp_path.is_dir()))\n", [("cpu", True)]),
        (
            "a = 0\n@pytest.mark.parametrize('a, b', [(1, 2), pytest.param(3, 4, id='x')])\n"
            "@pytest.mark.parametrize('c', ['cuda'])\ndef test_a(a, b, c):\n  <G>((a, b, c))\n<G>(a)\n",
            [0, (1, 2, "cpu"), (3, 4, "cpu")],
        ),
        (
            "@pytest.fixture(params=[1, 2])\ndef n(request):\n  yield request.param\n"
            "def test_a(n):\n  <G>(n)\n",
            [1, 2],
        ),
        ("def test_a():\n  <G>(1)\nif __name__ == '__main__':\n  pytest.main([__name__])\n", [1]),
        ("class TestA:\n  def setup_method(s): s.n = 1\n  def test_a(s):\n    <G>(s.n)\n", [1]),
        (
            "class A(unittest.TestCase):\n  @unittest.skip('bug')\n"
            "  def test_a(s, device):\n    <G>(device)\n",
            ["cpu"],
        ),
        ("import os\n\n    def n(self): return 1\n    def test_a(self):\n        <G>(self.n())\n", [1]),
        ("def test_a(self):\n  <G>(self.device)\n", ["cpu"]),
        ("<G>(1)\nself.assertTrue(1)\n", [1]),
    ],
)
def test_what_nothing_calls_is_called(run, code, seen):
    assert run(code.replace("<G>", "torch.compile(abs)")) == seen


def test_a_test_is_called_before_the_script_exits():
    text = body("def test_a():\n    torch.compile(abs)(1)\nsys.exit(0)\n")
    assert text.endswith("\ntest_a()\n\nsys.exit(0)\n")


def test_a_failing_method_ends_the_script_at_its_line(run):
    code = "def test_a(self):\n    torch.compile(abs)(1)\n    self.assertTrue(0)\n"
    with pytest.raises(AssertionError) as error:
        run(code)
    last = [frame for frame in traceback.extract_tb(error.tb) if frame.filename == "case"][-1]
    assert converted(code).text.splitlines()[last.lineno - 1].strip() == "self.assertTrue(0)"


def test_a_fixture_that_is_not_known_is_named():
    assert "what to pass for `benchmark`" in said("def test_a(benchmark):\n    torch.compile(abs)(1)\n")


@pytest.mark.parametrize(
    "gate",
    [
        "if not torch.cuda.is_available():\n    print('no')\n    sys.exit(0)\n<RUN>",
        "if torch.cuda.device_count() == 0 or sys.platform == 'none':\n    raise SystemExit\n<RUN>",
        "assert torch.cuda.is_available(), 'cuda'\n<RUN>",
        "has_gpu = torch.cuda.is_available()\nif has_gpu:\n    <RUN>\nelse:\n    print('skipped')",
        "def main():\n    d = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
        "    if d == 'cpu':\n        return\n    <RUN>",
        "@unittest.skipIf(not HAS_CUDA, 'no')\ndef test_a(self):\n    <RUN>",
        "def test_a(self):\n    if self.device == 'cpu':\n        raise unittest.SkipTest\n    <RUN>",
        "@requires_cuda\n@unittest.skipUnless(torch.cuda.is_available(), 'no')\ndef test_a():\n    <RUN>",
        "torch.cuda.set_device(0)\nprint(torch.cuda.get_device_name())\n<RUN>; torch.cuda.synchronize()",
        "if torch.cuda.is_available():\n    stream = torch.cuda.Stream()\n<RUN>",
    ],
)
def test_a_script_that_asks_for_a_gpu_does_its_work_without_one(run, gate):
    assert run(gate.replace("<RUN>", "torch.compile(abs)('cuda:0')") + "\n") == ["cpu"]


@pytest.mark.parametrize(
    ("written", "lifted"),
    [
        (
            "('é', f.cuda(0).t().cuda(non_blocking=True))",
            "('é', f.to(DEVICE).t().to(DEVICE, non_blocking=True))",
        ),
        ("torch.device('cuda', 0), f'cuda:{f}'", "torch.device(DEVICE), DEVICE"),
        ("torch.cuda.amp.autocast(dtype=f)", "torch.autocast(DEVICE, dtype=f)"),
        ("torch.library.impl('a::b', 'CUDA')", "torch.library.impl('a::b', DEVICE.upper())"),
        ("f.device.type == 'cuda', f'{f.cuda()} cuda'", "f.device.type == 'cuda', f'{f.to(DEVICE)} cuda'"),
    ],
)
def test_the_gpu_becomes_the_cells_device(written, lifted):
    assert body(f"{SCRIPT}y = {written}\n").endswith(f"y = {lifted}\n")


@pytest.mark.parametrize(
    ("code", "devices"),
    [
        ("torch.cuda.Stream()", ("cuda",)),
        ("print('cuda:0', 'cuda:1')", ("cuda",)),
        ("torch.ones(1, device='mps')", ("mps",)),
        ("print('mps' if torch.backends.mps.is_available() else 'cpu')", ("cpu", "cuda")),
    ],
)
def test_code_for_one_device_lists_it(header, code, devices):
    assert header(f"{SCRIPT}{code}\n").devices == devices
    assert body(f"{SCRIPT}{code}\n") == f"{SCRIPT}{code}\n"


@pytest.mark.parametrize(
    ("code", "is_emulated"),
    [
        ("torch.compile(f)(torch.ones(2).cuda())", True),
        (
            "for b in ('eager', 'inductor'):\n    torch.compile(f, backend=b)(torch.ones(2, device='cuda'))",
            True,
        ),
        ("import triton\ntorch.compile(triton.jit(f))(torch.ones(2, device='cuda'))", True),
        ("torch.compile(f)(torch.ones(2))", False),
        ("torch.compile(f, backend='aot_eager')(torch.ones(2).cuda())", False),
        ("torch.export.export(f, (torch.ones(2).cuda(),))", False),
        ("torch.compile(f)(torch.cuda.Stream('cuda'))", False),
    ],
)
def test_a_report_of_inductor_on_cuda_gets_the_emulated_gpu(header, code, is_emulated):
    converted = header(f"import torch\n{F}{code}\n")
    assert converted.modes == ("eager", "as_written", *["compile.inductor.triton"] * is_emulated)
    assert not is_emulated or converted.devices == ("cpu", "cuda")


def test_variables_reach_the_header(header):
    code = f"os.environ['A'] = '1'\nos.environ['TORCH_LOGS'] = '+all'\n{SCRIPT}os.environ['B'] = '1'\n"
    assert header(code).env == {"A": "1"}
    assert "os.environ['A'] = '1'" in body(code)
    assert header("With `TORCHINDUCTOR_FREEZING=1` it is off.", SCRIPT).env == {"TORCHINDUCTOR_FREEZING": "1"}
    for cure in ("It passes with TORCHINDUCTOR_FREEZING=1.", "TORCHINDUCTOR_FREEZING=1 avoids the error."):
        assert header(cure, SCRIPT).env == {}


def test_the_arguments_of_the_failing_command_are_passed(run, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["case"])
    commands = "python r.py --size 1 --quick  # fine\npython r.py --size 2  # wrong\n"
    commented = "# Wrong:\npython -m r --size 2\n# Fine:\npython -m r --size 1 --quick\n"
    for shown in (commands, commented):
        assert run("torch.compile(abs)(sys.argv[1:])\n", "Run it:", shown) == [["--size", "2"]]


@pytest.mark.parametrize(
    ("prose", "budgets"),
    [
        ("This recompiles for every size.", (2, None)),
        ("A new size triggers a recompile.", (0, None)),
        ("It does not recompile, so the result is stale.", (None, None)),
        ("# Wrong gradients\n\nIt may be that it recompiles.", (None, None)),
        ("The addition causes a graph break.", (None, 0)),
        ("# Dynamo incorrectly graph breaks on `+`\n\nThere is no error.", (None, 0)),
        ("# Support `+`\n\nNo error is raised, but I get a graph break.", (None, 0)),
        ("# Support `+`\n\n```\nGraph break in user code at r.py:3\n```", (None, 0)),
        ("The result is wrong after a graph break.", (None, None)),
        ("# Hooks are lost across a graph break", (None, None)),
    ],
)
def test_budgets(header, prose, budgets):
    found = header(prose, f"{F}for n in range(2, 99):\n    torch.compile(f)(torch.ones(n))\n")
    assert (found.max_recompiles, found.max_graph_breaks) == budgets


def test_a_short_script_gets_no_recompile_to_spare_and_a_hang_a_timeout(header):
    assert header("This recompiles at every call.", SCRIPT + CALL).max_recompiles == 0
    assert header("Tracing this never finishes.", SCRIPT).timeout == 60


def test_packages_become_dependencies_or_are_named():
    code = f"import numpy, mine\n{SCRIPT}"
    assert '# dependencies = ["numpy"]' in converted(code).text
    assert "the case imports `mine`" in said(code)
    assert "pytest" not in converted("def test_a(tmp_path):\n    torch.compile(abs)(1)\n").text
    assert body("import mine\nmine.run()\n") == "import mine\nmine.run()\n"


@pytest.mark.parametrize(
    ("heading", "is_title"),
    [
        ("Inductor does not reproduce eager's strides", True),
        ("Error in the backward pass of cumsum", True),
        ("Expected dtype is lost under autocast", True),
        ("🐛 Describe the bug", False),
        ("Steps to reproduce the behavior:", False),
        ("Minified repro", False),
        ("Error logs", False),
    ],
)
def test_a_heading_is_the_title_unless_it_is_the_templates(heading, is_title):
    text = converted(f"## {heading}\n\nThe first sentence says it.", SCRIPT).text
    assert text.startswith(f'"""{heading if is_title else "The first sentence says it."}"""')


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (f"def f(x)\n  return x\n{CALL}", "r.md:2: this is not valid Python"),
        (f"import numpy, re\n{F}f(re.compile('a'))\n", "r.md: found no code that uses torch"),
        ("Nothing but words.", "r.md: found no Python code"),
        (f"{SCRIPT}await f(1)\n", "r.md: its code does not fit together"),
        (f"{SCRIPT}y = 1{' + 1' * 2000}\n", "nested too deeply"),
    ],
    ids=range(5),
)
def test_refusals(code, complaint):
    with pytest.raises(UserError) as error:
        converted(code)
    assert complaint in str(error.value)


@pytest.mark.parametrize("piece", ["`", "a ", "+def a(\n", fenced(SCRIPT), "\n"], ids=range(5))
def test_a_long_report_is_read_quickly(piece):
    start = time.process_time()
    convert(BugReport("r.md", fenced(SCRIPT) + piece * (2**17 // len(piece))))
    assert time.process_time() - start < 5


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.sampled_from(REPORTS), st.sampled_from(REPORTS), st.data())
def test_a_mangled_report_gives_a_case_or_a_refusal(first, second, data):
    lines, others = first.read_text().splitlines(), second.read_text().splitlines()
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(lines) - 1))
        lines[at : at + data.draw(st.integers(0, 1))] = [data.draw(st.sampled_from([*others, ""]))]
    try:
        text = convert(BugReport("r.md", "\n".join(lines))).text
    except UserError as error:
        assert "r.md" in str(error)
    else:
        assert ast.get_docstring(ast.parse(text))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_blank_case_passes(project):
    assert main(["new", str(project.root / "cases/first.py")]) == 0
    assert project.run("--mode", "export.nonstrict").status == 0


def test_the_report_is_shown_and_never_run(here, capsys):
    hostile = (
        "open('ran', 'w')\ndef g():  # \x1b[2J\n    # /// script\n    # [tool.torchcase]\n    pass\ng = g()\n"
    )
    Path("r.py").write_text(f'"""A \\\\ ""\\" title."""\n{hostile}{SCRIPT.replace("ones(2)", "ones(g)")}')
    assert main(["new", "a.py", "--from", "r.py"]) == 0
    assert not Path("ran").exists()
    shown = capsys.readouterr().out
    assert "open('ran', 'w')" in shown
    assert "\x1b" not in shown
    assert read_case(here / "a.py", here, {}, check_names()).title == "A \\ ''' title."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_report_as_people_save_it(here, encoding, monkeypatch):
    text = f"Le résultat est faux ici.\n```\n{SCRIPT}```\n"
    Path("my report.md").write_bytes(text.replace("\n", "\r\n").replace("    ", "\xa0" * 4).encode(encoding))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert main(["new", "a.py", "--from", "my report.md"]) == main(["new", "b.py", "--from", "-"]) == 0
    assert Path("a.py").read_bytes() == Path("b.py").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_report_in_another_encoding_gets_the_remedy(here, encoding, capsys):
    Path("report.md").write_bytes(f"Le résultat.\n```\n{SCRIPT}```\n".encode(encoding))
    assert main(["new", "a.py", "--from", "report.md"]) == 4
    assert "report.md: the file is not UTF-8. Save it as UTF-8." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("old.py", "add --force"),
        ("_a.py", "starts with neither"),
        ("a.py --from missing.md", "missing.md: cannot read it"),
        ("a.py --from big.md", "at most 1 MiB"),
        ("a.py --from old.py --pick 2", "count from 1 to 1"),
    ],
)
def test_bad_requests(here, capsys, arguments, complaint):
    Path("old.py").write_text(SCRIPT)
    Path("big.md").write_text("x" * (2**20 + 1))
    assert main(["new", *arguments.split()]) == 4
    assert complaint in capsys.readouterr().err
    assert not Path("a.py").exists()
    assert Path("old.py").read_text() == SCRIPT


class Issues(BaseHTTPRequestHandler):
    def do_GET(self):
        found = self.path == "/repos/own/er/issues/7"
        issue = {"title": "It is wrong", "body": f"```\r\n{SCRIPT}```"}
        reply = json.dumps(issue if found else {"message": "Not Found"}).encode()
        self.send_response(200 if found else 404)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


def test_an_issue_is_fetched(here, monkeypatch, capsys):
    with HTTPServer(("127.0.0.1", 0), Issues) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("GITHUB_TOKEN", raising=False)
        sources = ("own/er#7", "https://github.com/own/er/issues/7#issue-1", "own/er#8")
        statuses = [main(["new", f"c{n}.py", "--from", source]) for n, source in enumerate(sources)]
        server.shutdown()
    assert statuses == [0, 0, 4]
    assert "404" in capsys.readouterr().err
    case = read_case(here / "c1.py", here, {}, check_names())
    assert (case.title, case.issues) == ("It is wrong", ("own/er#7",))
