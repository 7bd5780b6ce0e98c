"""Reports and scripts about eager alone, and the first steps of someone who has only a script."""

import tomllib

import pytest

from case_project import CaseProject, case_text
from torchcase.author.new.conversion import convert
from torchcase.author.new.report import BugReport
from torchcase.case.header import header_lines
from torchcase_reports.errors import UserError

CHECKED = "import torch\nassert torch.ones(2).sum() == 2"
PRINTED = "import torch\nprint(torch.ones(2).sum())"
LIBRARY = "import nets\nassert nets.run() == 2"
# Each script's source and header, and its eager cell's verdict, with its checks or the words of its reason.
SCRIPTS = {
    "holds": ("assert torch.ones(2).sum() == 2", "", "pass", []),
    "asserts": ("assert torch.ones(2).sum() == 3, 'off by one'", "", "fail", ["raises"]),
    "raises": ("torch.ones(2) @ torch.ones(3)", "", "fail", ["raises"]),
    "exits": ("raise SystemExit(1)", "", "fail", ["raises"]),
    "crashes": ("import os\nos.abort()", "", "fail", ["crash"]),
    "declared": ("torch.ones(2)[5]", "expect.raises = 'IndexError'", "pass", []),
    "not_raised": ("torch.ones(2)[1]", "expect.raises = 'IndexError'", "fail", ["expect"]),
    "torchs_name_error": ("exec(compile('gone', torch.__file__, 'exec'))", "", "fail", ["raises"]),
    "broken_paste": ("torch.relu(x)", "", "error", "NameError"),
    "no_package": ("import not_installed", "", "error", "ModuleNotFoundError"),
    "no_data": ("torch.load('weights.pt')", "", "error", "FileNotFoundError"),
    "newer_api": ("torch.from_the_future()", "", "error", "has no attribute"),
    "compiles": ("torch.compile(torch.sin)(torch.ones(2))", "", "error", '"as_written"'),
}
NO_MODES = "# /// script\n# [tool.torchcase]\n# script = true\n# ///\nimport torch\n"
WRAPS = "net = torch.nn.Tanh()\nassert torch.compile(net, backend='eager')._orig_mod is {}\n"
PLAIN = {
    "plain": "import torch\nprint(torch.ones(2))",
    "plain_and_failing": "assert False",
    "plain_with_a_model": "import torch\nmodel = torch.nn.Tanh()\nmodel(torch.ones(2))",
}


def converted(words, code):
    case = convert(BugReport("r.md", f"# {words}\n\n```python\n{code}\n```\n"))
    header = tomllib.loads("\n".join(header_lines(case.text, "case").values()))
    return header["tool"]["torchcase"], "\n".join(case.notes)


@pytest.mark.parametrize(
    ("words", "code", "modes"),
    [
        ("The sum is wrong", CHECKED, ["eager"]),
        ("The sum is wrong", "assert F.relu(torch.ones(1)) == 1", ["eager"]),
        ("The sum is wrong\n\nIt is right under torch.compile.", CHECKED, ["eager"]),
        ("The sum is wrong, even without torch.compile", PRINTED, ["eager"]),
        ("The sum is wrong\n\nI compiled from source, and ran export OMP_NUM_THREADS=1.", PRINTED, ["eager"]),
        ("The sum is wrong", LIBRARY, ["eager"]),
        ("The sum is wrong when compiled", LIBRARY, None),
        ("The sum is wrong", "import nets\nnets.run(use_compile=True)", None),
    ],
)
def test_a_report_that_never_compiles_runs_in_eager_alone(words, code, modes):
    header, _ = converted(words, code)
    assert (header["script"], header.get("modes")) == (True, modes)


@pytest.mark.parametrize(
    ("words", "code"),
    [("torch.compile gives a wrong sum", CHECKED), ("A wrong sum\n\nInductor gets it wrong.", PRINTED)],
)
def test_a_report_that_lacks_its_compile_call_is_refused(words, code):
    with pytest.raises(UserError, match=r"no call of torch\.compile"):
        converted(words, code)


def test_a_report_with_no_assert_is_told_so():
    assert "It has none" in converted("The sum is wrong", PRINTED)[1]
    assert "It has none" not in converted("The sum is wrong", CHECKED)[1]


@pytest.fixture(scope="module")
def run(module_project):
    for name, (source, header, *_) in SCRIPTS.items():
        module_project.write(f"cases/{name}.py", case_text(source, f"script = true\n{header}"))
    for name, source in PLAIN.items():
        module_project.write(f"cases/{name}.py", source)
    module_project.write("cases/no_modes.py", NO_MODES + "assert torch.ones(1) == 2")
    module_project.write("cases/wraps.py", NO_MODES + WRAPS.format("net"))
    module_project.write("cases/wraps_wrongly.py", NO_MODES + WRAPS.format("None"))
    module_project.add("long", "raise ValueError('a ' * 900 + 'end' + '\\nb' * 50)", "script = true")
    return module_project.run("--device", "cpu")


@pytest.mark.parametrize("name", SCRIPTS)
def test_its_own_asserts_and_exceptions_decide(run, name):
    *_, verdict, shown = SCRIPTS[name]
    cell = run.cell(name)
    assert (cell.verdict, cell.warnings) == (verdict, ())
    assert shown in cell.reason if verdict == "error" else [one.check for one in cell.findings] == shown


def test_a_script_that_names_no_compiler_needs_no_modes(run):
    assert [(one.mode, one.verdict) for one in run.results.cells if "no_modes" in one.case] == [
        ("eager", "fail")
    ]


def test_a_script_that_only_wraps_passes_when_its_asserts_hold(run):
    cells = [run.cell(name, "as_written") for name in ("wraps", "wraps_wrongly")]
    assert [cell.verdict for cell in cells] == ["pass", "fail"]
    assert cells[0].warnings == ()


@pytest.mark.parametrize("name", PLAIN)
def test_a_file_with_no_header_is_told_about_scripts(run, name):
    cell = run.cell(name)
    assert cell.verdict == "error" and "# script = true" in cell.reason


def test_the_whole_message_is_kept_and_the_terminal_marks_what_it_clips(run):
    (found,) = run.cell("long").findings
    assert "a " * 900 + "end" in found.message
    assert found.detail.splitlines().count("b") == 50
    assert "more characters in results.json]" in run.output and "more lines in results.json]" in run.output


def test_an_eager_bug_is_blessed_and_other_modes_leave_it_alone(project):
    project.add("bug", SCRIPTS["asserts"][0], "script = true")
    assert project.run("--device", "cpu").status == 1
    assert project.torchcase("bless").status == 0
    again = project.run("--device", "cpu", "--mode", "compile.eager")
    assert (again.status, list(again.verdicts.values())) == (0, ["known", "skipped"])


@pytest.mark.parametrize(
    ("markers", "name"), [(["setup.py"], "cases/bug.py"), (["setup.py", "tox.ini"], "mine/cases/bug.py")]
)
def test_new_and_run_work_below_another_project(tmp_path, markers, name):
    project = CaseProject(tmp_path / "mine")
    (project.root / "pyproject.toml").unlink()
    for marker in markers:
        (tmp_path / marker).touch()
    project.write("../cases/theirs.py", "raise SystemExit(1)")
    project.write("report.py", CHECKED)
    assert project.torchcase("new", "cases/bug.py", "--from", "report.py").status == 0
    for paths in ((), ("cases/bug.py",)):
        assert project.run("--device", "cpu", *paths).verdicts == {f"{name}::eager-cpu": "pass"}
