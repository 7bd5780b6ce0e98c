import ast
import io
import json
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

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
SCRIPT = f"import torch\n{F}torch.compile(f)(torch.ones(2))\n"


def converted(code, prose="", pick=1):
    text = f"{prose}\n```python\n{textwrap.dedent(code).replace('<F>', F)}```\n"
    return convert(BugReport("r.md", text), pick)


def body(code, **options):
    text = converted(code, **options).text.rpartition("# ///\n")[2]
    return [line for line in text.splitlines() if line and line != "import torch"]


@pytest.fixture
def header(tmp_path):
    def read(code, prose=""):
        (tmp_path / "c.py").write_text(converted(code, prose).text)
        return read_case(tmp_path / "c.py", tmp_path, {}, check_names()).header

    return read


@pytest.mark.parametrize("report", REPORTS, ids=lambda path: path.stem)
def test_nothing_of_the_reporters_checking_is_left(report):
    text = convert(BugReport(report.name, report.read_text())).text
    driver = [line for line in ast.parse(text).body if not isinstance(line, ast.FunctionDef | ast.ClassDef)]
    for word in ("print(", "assert", "torch.compile(", "export(", "cuda"):
        assert word not in "\n".join(map(ast.unparse, driver[1:]))
    assert "known" not in text
    assert "torch.compile(" not in text


def test_the_program_is_kept_as_written():
    program = "def f( x ,y = 1e-3 ):  # Mine.\n\ts = '''a\n b'''\n\n"
    program += "\tassert s;print(f'{x!r:>4}')\n\treturn (x\n  + y)\n"
    text = f"@torch.compile(\n  dynamic=True)\n{program}f(torch.ones(2))\n"
    assert f"\n\n{program}" in convert(BugReport("r.py", text)).text


def test_options_and_settings_reach_the_header(header):
    found = header("""
        import os, functools
        os.environ["TORCHINDUCTOR_FREEZING"] = "1"
        os.environ["TORCH_LOGS"] = "+all"
        from torch._dynamo import config as cfg
        cfg.capture_scalar_outputs = True
        <F>
        MODE = "max-autotune"
        fast = functools.partial(torch.compile, mode=MODE, dynamic=None, options={"cpp_wrapper": True})
        with torch.no_grad():
            fast(f, fullgraph=True)(torch.ones(2))
    """)
    assert found.compile == {"fullgraph": True, "mode": "max-autotune", "options": {"cpp_wrapper": True}}
    assert found.config == {"dynamo.capture_scalar_outputs": True}
    assert (found.env, found.grad) == ({"TORCHINDUCTOR_FREEZING": "1"}, False)


@pytest.mark.parametrize(
    ("ending", "prose", "modes"),
    [
        ("", "", ["export.strict", "export.nonstrict"]),
        ("", "PyTorch version: 2.7.1", ["export.strict"]),
        ("torch._inductor.aoti_compile_and_package(ep)", "torch 2.8.0", ["export.nonstrict.aoti"]),
        ("ep.module()(x); unflatten(ep)", "torch==2.9", ["export.nonstrict", "export.nonstrict.unflatten"]),
    ],
)
def test_export_modes(header, ending, prose, modes):
    code = f"x = torch.ones(2)\nep = export(nn.ReLU(), (x,))\n{ending}\n"
    assert header(code, prose).modes == ("eager", *modes)


@pytest.mark.parametrize(
    ("prose", "raised"),
    [
        ("Eager raises ValueError, but the compiled one returns.", "ValueError"),
        ("This is a KeyError in eager. Not so when compiled.", "KeyError"),
        ("Eager rejects it while Inductor does not.", "Exception"),
        ("```\n=== eager ===\nIndexError: boom\n```", "IndexError"),
        ("```\nsucceeded on eager\nRuntimeError: boom\n```", None),
        ("Eager works, but compile raises RuntimeError.", None),
        ("Eager raises no error.", None),
        ("With backend='eager' raises TypeError, and aot_eager raises TypeError.", None),
    ],
)
def test_what_eager_is_said_to_raise(header, prose, raised):
    attempt = "try:\n    {}(torch.ones(2))\nexcept Exception as error:\n    print(error)\n"
    assert header(F + attempt.format("f") + attempt.format("torch.compile(f)"), prose).expect.raises == raised
    assert header(f"{F}f(torch.ones(2))\ntorch.compile(f)(torch.ones(2))\n", prose).expect.raises is None


@pytest.mark.parametrize(
    ("prose", "budgets"),
    [
        ("This recompiles for every size.", (3, None)),
        ("It does not recompile, so the result is stale.", (None, None)),
        ("The addition causes a graph break.", (None, 0)),
        ("The result is wrong after a graph break.", (None, None)),
    ],
)
def test_budgets(header, prose, budgets):
    found = header(f"{F}for n in range(2, 99):\n    torch.compile(f)(torch.ones(n))\n", prose)
    assert (found.max_graphs, found.max_graph_breaks) == budgets


def test_code_between_calls_stays_between_them():
    code = """
        scale = 2
        @torch.compile
        def f(x, k=1):
            return x * scale * k
        x = torch.ones(2)
        torch._dynamo.mark_dynamic(x, 0)
        f(x, k=2)
        scale = 3
        print(x)
        with torch.inference_mode():
            f(x, k=2)
        x.add_(1)
    """
    assert body(code)[4:] == [
        "x = torch.ones(2)",
        "torch._dynamo.mark_dynamic(x, 0)",
        'kwargs = {"k": 2}',
        "def calls():",
        "    global scale",
        "    yield (x,)",
        "    scale = 3",
        "    with torch.inference_mode():",
        "        yield (x,)",
    ]


def test_a_closure_stays_a_closure():
    code = """
        def run(fast):
            total = 0
            def f(x):
                nonlocal total
                total += 1
                return x + total
            g = torch.compile(f) if fast else f
            g(1)
            total = 10
            g(2)
        run(False), run(True)
    """
    case = {}
    exec("\n".join(body(code)), case)
    assert [case["model"](*call) for call in case["calls"]()] == [2, 13]
    assert case["observe"]() == {"total": 11}
    assert "total" not in case


def test_the_reports_names_make_way():
    code = """
        model, calls = nn.ReLU(), []
        def loss(x):
            calls.append(1)
            return model(x)
        torch.compile(loss)(torch.ones(2)).backward(torch.ones(2))
    """
    assert body(code) == [
        "from torch import nn",
        "model_ = nn.ReLU()",
        "calls_ = []",
        "def loss_(x):",
        "    calls_.append(1)",
        "    return model_(x)",
        "model = loss_",
        "args = (torch.ones(2),)",
        "def loss(output):",
        "    return (output * torch.ones(2)).sum()",
        "def observe():",
        '    return {"calls_": calls_}',
    ]


@pytest.mark.parametrize(
    ("driver", "events"),
    [
        ("with block('a'):\n    y = g(x)\nuse(y).backward()", "+a call -a loss backward"),
        ("with block('a'):\n    y = use(g(x))\ny.backward()", "+a call loss -a backward"),
        ("with block('a'):\n    use(g(x)).backward()", "+a call loss backward -a"),
        (
            "with block('a'):\n    with block('b') as y, block('c'): z = g(y)\n    use(z).backward()",
            "+a +b +c call -c -b loss backward -a",
        ),
        (
            "for _ in range(99):\n    with block('a'):\n        y = g(x)\n    use(y).backward()",
            "+a call -a loss backward " * 99,
        ),
        (
            "with block('a'):\n    y = g(x)\n    use(y).backward()\n    z = g(2)\nuse(z).backward()",
            "+a call loss backward -a +a call -a loss backward",
        ),
    ],
    ids=["after", "loss inside", "all inside", "nested", "loop", "only the second call"],
)
def test_a_block_ends_where_it_did_in_the_report(driver, events):
    code = """
        import contextlib
        seen = []
        @contextlib.contextmanager
        def block(name):
            seen.append(f"+{name}")
            yield 1
            seen.append(f"-{name}")
        def f(x):
            seen.append("call")
        use = lambda y: seen.append("loss")
        g, x = torch.compile(f), 1
    """
    case = {}
    exec("\n".join(body(f"{textwrap.dedent(code)}{driver}\n")), case)
    for call in case["calls"]():
        case["loss"](case["model"](*call))
        case["seen"].append("backward")
    assert case["seen"] == events.split()


def test_a_block_around_the_backward_pass_alone_is_named():
    code = f"{F}y = torch.compile(f)(torch.ones(2))\nwith torch.autocast('cpu'):\n    y.sum().backward()\n"
    assert converted(code).remarks == (
        "r.md:6: left out: this block, which holds only the loss or the backward pass.",
    )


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
    text = converted(SCRIPT, f"## {heading}\n\nThe first sentence says it.\n").text
    assert text.startswith(f'"""{heading if is_title else "The first sentence says it."}"""')


def test_registrations_and_an_own_backend_are_kept(header):
    code = """
        import numpy as np, pandas
        lib = torch.library.Library("mine", "DEF")
        lib.define("op(Tensor x) -> Tensor")
        @torch.library.impl(lib, "op", "CPU")
        def kernel(x): return x * np.pi
        def backend(graph, inputs): return lambda *given: graph(*given)
        torch.compile(torch.ops.mine.op, backend=backend)(torch.ones(2))
    """
    text = converted(code).text
    for part in ('dependencies = ["numpy"]', "lib.define(", "def kernel", "register_backend(backend, name="):
        assert part in text
    assert header(code).modes == ("eager", "compile.reported")


def test_devices(header):
    code = "def f(x):\n    return x.cuda() if x.device.type == 'cuda' else x\ntorch.compile(f)(x)\n"
    lifted = body(f"torch.set_default_device('cuda')\nx = torch.ones(2, device='cuda:0')\n{code}")
    assert lifted[:4] == [
        "DEVICE = torch.empty(0).device.type",
        "x = torch.ones(2, device=DEVICE)",
        "def f(x):",
        "    return x.to(DEVICE) if x.device.type == 'cuda' else x",
    ]
    assert header(f"x = torch.cuda.Stream()\n{code}").devices == ("cuda",)


@pytest.mark.parametrize(
    "listing",
    [
        "devices = ['cpu']\nif torch.cuda.is_available():\n    devices.append('cuda')",
        "devices = ['cpu'] + (['cuda'] if torch.cuda.is_available() else [])",
    ],
)
def test_a_loop_over_devices_becomes_the_matrix(listing):
    loop = "for device in devices:\n    torch.compile(nn.ReLU().to(device))(torch.ones(2, device=device))\n"
    assert body(f"{listing}\n{loop}")[2:] == [
        "device = DEVICE",
        "model = nn.ReLU().to(device)",
        "args = (torch.ones(2, device=device),)",
    ]


def test_other_programs_are_offered():
    code = "<F>def g(x): return x\ntorch.compile(f)(1)  # works\ntorch.compile(g)(1)\n"
    assert "model = g" in body(code)
    assert converted(code).remarks == (
        "r.md:6: the report also runs `f` (compile.inductor): --pick 2 converts that.",
    )
    assert "model = f" in body(code, pick=2)
    looped = "for op in (min, max):\n    torch.compile(lambda x: op(x))([1])\n"
    assert {body(looped, pick=pick)[0] for pick in (1, 2)} == {"op = min", "op = max"}


def test_what_is_left_out_is_named():
    code = """\
        net = nn.Linear(2, 2)
        opt = torch.optim.SGD(net.parameters(), 0.1)
        fast = torch.compile(net)
        for _ in range(3):
            out = fast(torch.ones(2))
            opt.step()
            net.bias.data.copy_(out)
    """
    assert [remark.split(":")[1] for remark in converted(code).remarks] == ["8", "9"]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("<F>g = torch.compile(f)\ng(g(1))\n", "r.md:6: this depends on the result"),
        ("<F>torch.compile(f)(x)\n", "r.md:5: `x` is never defined"),
        ("<F>torch.compile(f)\n", "r.md:5: `f` is compiled here, but never called"),
        ("<F>torch.vmap(torch.compile(f))(1)\n", "r.md:5: a case cannot hand the compiled program to"),
        ("<F>torch.compile(f, backend=pick())(1)\n", "`pick` is never defined"),
        ("<F>torch.compile(f, dynamic=len('a') > 0)(1)\n", "r.md:5: a header cannot hold the option"),
        ("<F>export(f, (1,)).run_decompositions({})\n", "r.md:5: no mode runs decompositions"),
        ("<F>export(export(f, (1,)).module(), (1,))\n", "already exported"),
        ("<F>torch.onnx.export(export(f, (1,)))\n", "cannot hand the exported program"),
        (
            "class M:\n  def __init__(s):\n    s.f = torch.compile(abs)\nM().f(1)\n",
            "r.md:5: cannot tell what",
        ),
        ("def f(x):\n  return torch.compile(abs)(x)\ntorch.compile(f)(1)\n", "r.md:4: the program compiles"),
        ("def f(x)\n  return x\ntorch.compile(f)(1)\n", "r.md:3: this is not valid Python"),
        ("def a(): a(); torch.compile(a)\na()\n", "so deeply"),
        ("<F>f(1)\n", "found no call of torch.compile"),
    ],
)
def test_refusals(code, complaint):
    with pytest.raises(UserError) as error:
        converted(code)
    assert complaint in str(error.value)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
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
        assert "model" in compile(text, "case", "exec").co_names or "global" in text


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
