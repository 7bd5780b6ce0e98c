"""A broken case or machine is an `error` with its cause. It never passes, and never stops the other cases."""

import os
import sys
import venv

import pytest

from case_project import DOUBLING, case_text
from expected_findings import assert_findings, found

BOTH = ["eager", "compile.eager"]
# name: (body, header, modes, the failing mode, part of the reason)
ERRORS = {
    "syntax": ("def model(:\n", "", BOTH, "compile.eager", "cases/syntax.py:7: SyntaxError"),
    "no_model": ("x = 1", "", BOTH, "compile.eager", "has no `model`"),
    "model_class": ("model = torch.nn.ReLU", "", BOTH, "eager", "model = Net()"),
    "failed_import": ("import nowhere", "", BOTH, "compile.eager", "No module named 'nowhere'"),
    "exits_at_import": ("raise SystemExit(0)", "", BOTH, "eager", "SystemExit"),
    "bare_args": ("model, args = torch.neg, (torch.ones(1))", "", BOTH, "eager", "args = (x,)"),
    "no_calls": ("model, calls = torch.neg, []", "", BOTH, "eager", "`calls` is empty"),
    "bad_call": ("model, calls = torch.neg, [torch.ones(1)]", "", BOTH, "eager", "item 1 of `calls`"),
    "both": (DOUBLING + "calls = [args]", "", BOTH, "eager", "Keep one"),
    "bad_observe": (DOUBLING + "observe = lambda: 1 / 0", "", BOTH, "eager", "ZeroDivisionError"),
    "bad_key": (DOUBLING, "timout = 3", BOTH, "eager", "bad_key.py:5: unknown key 'timout'. Did you mean 'timeout'?"),
    "bad_backend": (DOUBLING, "", ["compile.inductr"], "compile.inductr", "bad_backend.py:4: torch does not know the backend 'inductr'. Did you mean 'compile.inductor'?"),
    "bad_config": (DOUBLING, 'config."dynamo.verbos" = true', BOTH, "compile.eager", "bad_config.py:5: torch 2"),
    "bad_option": (DOUBLING, "compile.fulgraph = true", BOTH, "compile.eager", "Did you mean 'fullgraph'?"),
    "decorated": (DOUBLING + "model = torch.compile(model, backend='eager')", "", ("export.nonstrict",), "export.nonstrict", "already compiled"),
    "disabled": (DOUBLING, 'env.TORCHDYNAMO_DISABLE = "1"', BOTH, "compile.eager", "no graph even for a trivial"),
    "no_compiler": (DOUBLING, 'env.CXX = "/no/g++"', ["compile.inductor"], "compile.inductor", "needs a C++ compiler"),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_project):
    project = module_project
    for name, (body, header, modes, _, _) in ERRORS.items():
        project.add(name, body, header, modes)
    project.add("healthy", modes=BOTH)
    project.add("typo", "def model():\n    return torch.onse(1)", modes=BOTH)
    project.add("needs", "import nowhere", dependencies=["nowhere>=1"])
    project.add("needs_newer", dependencies=["pyro-ppl>=99"])
    project.add("needs_elsewhere", dependencies=["nowhere; python_version < '3'", "pyro-ppl"])
    project.add("bad_device", header='devices = ["cpu", "cdua"]')
    project.add("no_graph", "def model():\n    return 1", modes=BOTH)
    project.add("settings", "def model():\n    import os\n    return os.environ['A'], torch.is_grad_enabled()",
                'env.A = 1\ngrad = false\nexpect.output = ["1", false]')  # fmt: skip
    project.add("config", "def model(v):\n    return v.sum().item() * v\nargs = (torch.ones(2),)",
                "config.dynamo.capture_scalar_outputs = true\nmax_graph_breaks = 0", BOTH)  # fmt: skip
    project.write(
        "cases/with bom é.py",
        b"\xef\xbb\xbf" + case_text(header="expect.output = 0").replace("\n", "\r\n").encode(),
    )
    project.write("cases/build/hidden.py", case_text())
    project.write("cases/bare.py", "import torch\nmodel, args = torch.neg, (torch.ones(1),)")
    project.write("cases/_shared.py", "VALUE = 3")
    project.write("src/mine.py", "VALUE = 4")
    project.write(
        "pyproject.toml",
        "[tool.pytest.ini_options]\npythonpath = ['src']\n[tool.torchcase]\nmodes = ['eager']",
    )
    project.add(
        "imports", "import _shared, mine\nmodel = lambda: _shared.VALUE + mine.VALUE", "expect.output = 7"
    )
    project.add("colorsys", "import colorsys\nmodel = lambda: colorsys.ONE_THIRD < 1", "expect.output = true")
    return project.run()


@pytest.mark.parametrize("name", ERRORS)
def test_the_error_names_its_cause(run, name):
    cell = run.cell(name, ERRORS[name][3])
    assert cell.verdict == "error" and ERRORS[name][4] in cell.reason, cell
    assert cell.broken_environment == (name in ("disabled", "no_compiler"))
    assert "Traceback" not in run.output


@pytest.mark.parametrize(
    "name", ["healthy", "needs_elsewhere", "settings", "hidden", "bare", "imports", "colorsys"]
)
def test_the_other_cases_pass(run, name):
    assert run.cell(name).verdict == "pass", run.cell(name)


def test_compiler_settings_apply(run):
    assert run.cell("config", "compile.eager").verdict == "pass"


def test_a_file_saved_on_windows_keeps_its_header(run):
    assert [finding.check for finding in run.cell("with bom é").findings] == ["expect"]


def test_a_typo_does_not_pass_by_raising_on_both_sides(run):
    assert [finding.check for finding in run.cell("typo").findings] == ["raises"]
    other = run.cell("typo", "compile.eager")
    assert (other.verdict, other.no_reference) == ("skipped", True) and run.cell("typo").id in other.reason


def test_without_its_eager_cell_a_cell_with_no_reference_fails(run, module_project):
    alone = module_project.run("cases/typo.py::compile.eager-cpu", "cases/healthy.py::eager-cpu")
    assert alone.status == 1 and "onse" in alone.cell("typo", "compile.eager").reason


def test_an_unknown_device_is_an_error_and_an_absent_one_is_unsupported(run):
    assert "bad_device.py:5" in run.cell("bad_device", device="cdua").reason
    assert "Did you mean 'cuda'?" in run.cell("bad_device", device="cdua").reason


def test_a_missing_dependency_is_unsupported_unless_required(run, module_project):
    assert run.cell("needs").verdict == run.cell("needs_newer").verdict == "unsupported"
    assert module_project.run("cases/needs.py").status == 5
    assert module_project.run("cases/needs.py", "--require", "dependencies").status == 1


def test_a_cell_without_a_graph_is_unchecked(run):
    cell = run.cell("no_graph", "compile.eager")
    assert cell.verdict == "fail"
    assert_findings(cell, found("unchecked", aspect="no graph"))
    assert "set `min_graphs = 0`" in run.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--mode", "export.strct"], "Did you mean 'export.strict'?"),
        (["--require", "cdua"], "Did you mean 'cuda'?"),
        (["--device", "CUDA"], "Did you mean 'cuda'?"),
        (["--shard", "3/2"], "write it as I/N"),
        (["--python", "/no/python"], "no such program"),
        (["--ciflow", "slow"], "no [tool.torchcase.ciflow.slow]"),
        (["nowhere"], "nowhere: no such file"),
    ],
)
def test_a_bad_option_is_a_usage_error(project, arguments, message):
    project.add("a")
    run = project.run(*arguments)
    assert (run.status, run.results) == (4, None)
    assert message in run.output and "Traceback" not in run.output


def test_no_cases_exits_5(project):
    assert project.run().status == 5
    (project.root / "cases").mkdir()
    assert project.run().status == 5


def test_an_interpreter_without_torch_does_not_borrow_the_hosts(project, tmp_path, monkeypatch):
    venv.create(tmp_path / "bare")
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(path for path in sys.path if path.endswith("site-packages"))
    )
    project.add("a")
    run = project.run("--python", tmp_path / "bare/bin/python", "--device", "cpu")
    assert run.cell("a").broken_environment and "No module named 'torch'" in run.cell("a").reason
    assert run.status == 1
