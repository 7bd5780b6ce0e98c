"""`debug`, `doctor`, the installed package, and the examples in the docs."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from checkout import REPOSITORY
from torchcase.cli import main


def test_debug_stops_at_a_breakpoint_and_shows_torchs_logs(project):
    body = (
        "def model(v):\n    w = v * 21\n    breakpoint()\n    return w + 1\nargs = (torch.full((1,), 2.0),)"
    )
    project.add("a", body)
    run = project.spawn("torchcase", "debug", "cases/a.py::compile.eager-cpu", typed="p w\nc\n")
    assert "tensor([42.])" in run.output and "TRACED GRAPH" in run.output
    assert run.status == 0 and "PASS cases/a.py  compile.eager" in run.output


def test_debug_opens_the_debugger_at_an_exception(project):
    project.write("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['src']")
    project.write("src/mine.py", "def fail():\n    answer = 6 * 7\n    raise KeyError")
    project.add("a", "from mine import fail as model")
    run = project.spawn("torchcase", "debug", "cases/a.py::eager-cpu", typed="p answer\nq\n")
    assert "(Pdb) 42" in run.output
    assert run.status == 1 and "raises: call 1: eager raised KeyError" in run.output


def test_doctor_says_what_to_do_without_a_compiler(project):
    run = project.spawn("torchcase", "doctor", env={**os.environ, "CXX": "/no/g++"})
    assert run.status == 1 and "Install g++" in run.output
    assert re.search(r"ok +torch +2\.", run.output)
    assert re.search(r"ok +isolation +forks of a warm server", run.output)


def test_help_imports_neither_torch_nor_pytest():
    code = "import sys; from torchcase.cli import main; main(['--help']); assert not {'torch', 'pytest'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("re", ["report", "repro"]), ("run --mode export.strict.d", ["export.strict.decomposed"]), ("repro --check gr", ["gradients", "graphs"])],
)  # fmt: skip
def test_the_shell_completes_commands_modes_and_checks(project, typed, offered):
    words = {"COMP_WORDS": f"torchcase {typed}", "COMP_CWORD": str(len(typed.split()))}
    run = project.spawn("torchcase", env={**os.environ, **words, "_TORCHCASE_COMPLETE": "bash_complete"})
    assert [line.partition(",")[2] for line in run.output.split()] == offered


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_a_users_case(project, tmp_path, source):
    checkout, environment = tmp_path / "checkout", tmp_path / "env"
    for name in ("harness", "reports", ".github"):
        shutil.copytree(REPOSITORY / name, checkout / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, checkout)
    venv.create(environment)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, checkout], check=True)
        target = next(tmp_path.glob("*.whl"))
    else:
        git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
            subprocess.run([*git, *arguments], check=True)
        target = f"git+file://{checkout}"
    # The dependencies come from this environment, but not its editable torchcase: that takes a .pth file.
    (next(environment.glob("lib/*/site-packages")) / "outer.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin/python"
    subprocess.run([python, *pip[1:], "install", *offline, "--ignore-installed", target], check=True)
    shutil.rmtree(checkout)
    for name in ("reports", "harness"):
        project.write(f"{name}/__init__.py", "VALUE = 2")
    project.add(
        "a", "import harness, reports\nmodel = lambda: harness.VALUE + reports.VALUE", "expect.output = 4"
    )
    subprocess.run([environment / "bin/torchcase", "run"], cwd=project.root, check=True)
    assert project.results().cells[0].verdict == "pass"
    where = subprocess.check_output([python, "-c", "import torchcase; print(torchcase.__file__)"], text=True)
    assert where.startswith(str(environment))


def test_every_case_in_the_readme_and_the_case_pages_runs(project):
    pages = (
        REPOSITORY / name
        for name in (
            "README.md",
            "docs/cases.md",
            "docs/scripts.md",
            "docs/writing-cases.md",
        )
    )
    examples = [code for page in pages for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    for index, code in enumerate(examples):
        project.write(f"cases/example{index}.py", code)
    run = project.run("--device", "cpu")
    failing = [cell for cell in run.results.cells if cell.fails_run]
    # The README shows a bug, with its real output. Which numbers go wrong depends on the CPU's vector width.
    assert len(examples) >= 3 and {cell.case for cell in failing} == {"cases/example0.py"}, run.output
    with_any_numbers = re.sub(r"\d+", r"\\d+", re.escape(failing[0].findings[0].message))
    assert re.search(with_any_numbers, (REPOSITORY / "README.md").read_text())


def test_doctor_compiles_on_each_device_that_it_finds(project, monkeypatch, capsys):
    """torch cannot compile for `lazy`, which is no fault of the machine."""
    monkeypatch.setattr("torchcase.cli.doctor._DEVICES", ("lazy",))
    monkeypatch.setattr("torchcase.cli.doctor._TRIED_MODES", (("compile", "compile.eager"),))
    assert main(["doctor"]) == 0
    assert re.search(r"ok +lazy +1 available\nnote +compile +compile.eager on lazy", capsys.readouterr().out)
