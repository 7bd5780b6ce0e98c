"""`preload` saves imports, and never changes a finding."""

import pytest

from case_project import CaseProject
from report_builders import cell, results
from torchcase.show.summary import caveats

COUNTED = (
    "import os, threading, time, torch\nwith open(__name__ + '.imports', 'a') as log:\n    log.write('.')\n"
)
# The finding's words depend on the generator, and on a variable that the import reads.
SIZED = """
SIZE = int(os.environ.get("STEP", 1))
def model(x):
    return x.repeat(SIZE + torch.compiler.is_compiling())
"""
# name: (the module's statement, why it is not preloaded)
MODULES = {
    "plain": ("", ""),
    "threaded": ("threading.Thread(target=time.sleep, args=(600,), daemon=True).start()", "a thread running"),
    "switching": ("torch.set_default_dtype(torch.float64)", "it changes default dtype"),
    "drawing": ("torch.rand(3)", "the state of a random generator"),
    "seeding": ("torch.manual_seed(0)", "the state of a random generator"),
    "configuring": ("import torch._dynamo\ntorch._dynamo.config.suppress_errors = True", "suppress_errors"),
    "reading": ("source = open(__file__)", "reading.py open"),
    "moving": ("os.chdir('cases')", "the working folder"),
    "sharing": ("import mmap\nmemory = mmap.mmap(-1, 8)", "memory that its forks would share"),
    "scratch": ("import tempfile\nfolder = tempfile.mkdtemp(dir='.')", "a temporary file or folder"),
    "unseeded": ("import numpy\nnumpy.random.default_rng()", "an unseeded generator"),
    "spawning": ("import subprocess\nhelper = subprocess.Popen(['sleep', '600'])", "a process running"),
    "raising": ("raise KeyError('mine')", "it raises KeyError"),
    "exiting": ("os._exit(3)", "its import ended the server"),
}


def add(project, name, statement="", **keywords):
    project.write(f"{name}.py", f"{COUNTED}{statement}{SIZED}")
    body = f"import {name}\nmodel, args = {name}.model, (torch.ones(torch.randint(1, 999, ())),)"
    project.add(name, body, f'preload = ["{name}"]', **keywords)


def imports(project, name):
    return len((project.root / f"{name}.imports").read_text())


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    project = CaseProject(tmp_path_factory.mktemp("preload"))
    for name, (statement, _) in MODULES.items():
        add(project, name, statement, modes=["compile.eager"] if name == "plain" else ["eager"])
    return project, project.run("--device", "cpu")


@pytest.mark.parametrize("name", MODULES)
def test_a_module_that_leaves_something_behind_is_imported_in_each_cell(library, name):
    _, run = library
    why = MODULES[name][1]
    assert why in run.cell(name).not_preloaded.get(name, "")
    assert (f"{name} is not preloaded, but imported in each cell" in run.output) == bool(why)


def test_fresh_interpreters_give_the_same_findings(library):
    project, preloaded = library
    fresh = project.run("--device", "cpu", "--fresh", "cases/plain.py")
    first, second = (run.cell("plain", "compile.eager") for run in (preloaded, fresh))
    assert not first.not_preloaded and first.findings and first.findings == second.findings


@pytest.mark.parametrize("first", ["import prepare", "import os\nos.environ['STEP'] = '5'"])
def test_what_the_case_does_before_the_import_reaches_the_module(project, first):
    project.write("prepare.py", "import os\nos.environ['STEP'] = '5'")
    add(project, "mine")
    project.add(
        "mine",
        f"{first}\nimport mine\nmodel = lambda: mine.SIZE",
        'preload = ["mine"]\nexpect.output = 5',
    )
    result = project.run("--device", "cpu").cell("mine")
    assert result.verdict == "pass" and "mine" in result.not_preloaded


@pytest.mark.parametrize("device", ["cpu", "lazy"])
def test_cases_share_one_import_and_no_state(project, device):
    project.write("pyproject.toml", f'[tool.torchcase]\npreload = ["mine"]\ndevices = ["{device}"]')
    project.write("mine.py", f"{COUNTED}seen = []")
    for name in "abc":
        body = "import mine\nmodel = lambda: mine.seen.append(1) or torch.ones(len(mine.seen))"
        project.add(name, body, "expect.output = [1]")
    run = project.run()
    assert run.status == 0 and imports(project, "mine") == 1, run.output


def test_a_value_that_differs_between_imports_is_not_blamed_on_the_mode(project):
    project.write("mine.py", "import os, torch\nSALT = torch.tensor(list(os.urandom(8)))")
    body = "import mine\nmodel, args = (lambda x: x + mine.SALT), (torch.ones(8),)"
    project.add("a", body, 'preload = ["mine"]', modes=["compile.eager"])
    result = project.run("--device", "cpu").cell("a", "compile.eager")
    assert (result.verdict, result.not_compared) == ("pass", ())


def test_declared_dependencies_are_preloaded(project):
    project.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["site"]')
    project.write("site/my_lib-1.0.dist-info/METADATA", "Name: my-lib\nVersion: 1.0\n")
    project.write("site/my_lib-1.0.dist-info/RECORD", "mine/__init__.py,,\n")
    project.write("site/mine/__init__.py", COUNTED)
    for name in "ab":
        project.add(name, "import mine\nmodel = lambda: 1", dependencies=["my-lib"])
    run = project.run("--device", "cpu")
    assert run.status == 0 and imports(project, "mine") == 1, run.output


def test_a_misspelt_module_is_an_error(project):
    project.add("a", header='preload = ["no_such_module"]')
    result = project.run("--device", "cpu").cell("a")
    assert result.verdict == "error" and "which `preload` names" in result.reason


def test_preload_is_suggested_when_imports_dominate(project):
    project.write("slow.py", "import time\ntime.sleep(0.05)")
    project.add("a", "import slow\nmodel = lambda: 1")
    assert project.run("--device", "cpu").cell("a").import_seconds["slow"] >= 0.05

    def advice(duration):
        return "".join(caveats(results(cell(duration=duration, import_seconds={"slow": 3.0}))))

    assert 'preload = ["slow"]' in advice(4) and not advice(40)
