"""`run --tests` and `--target`, on a small library with a suite of its own."""

import json

import pytest

from case_project import CaseProject
from expected_findings import assert_findings, found

LIBRARY = {
    "shop/__init__.py": "from shop.prices import Till, discount\n",
    "shop/prices.py": """
import torch

def discount(prices, part=0.5):
    if part > 1:
        raise ValueError("more than all")
    return rounded(prices * (1 - part))

def rounded(prices):
    return prices.round()

def positive(prices):
    return prices if prices.sum() > 0 else -prices

def restock(shelf):
    # Its tests look only at the values.
    return shelf if torch.compiler.is_compiling() else shelf.clone()

@torch.compile(backend="eager")
def taxed(prices):
    return prices * (1.3 if torch.compiler.is_compiling() else 1.2)

def new_till():
    return Till()

class Till(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.sales = []

    def forward(self, prices):
        self.sales.append(len(prices))
        return prices.sum()
""",
    "conftest.py": """
import pytest, torch

with open("imports.log", "a") as log:
    log.write("conftest\\n")

def pytest_addoption(parser):
    parser.addoption("--backend", default="eager")

def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "nightly" not in item.name and "as_written" not in item.name]

@pytest.fixture
def optimizer(request):
    return lambda program: torch.compile(program, backend=request.config.getoption("--backend"))
""",
    "tests/test_compiled.py": """
import unittest, unittest.mock
import pytest, torch
from shop import prices

@pytest.mark.quick
@pytest.mark.parametrize("part", [0.1, "a::b é"])
def test_healthy(optimizer, part, tmp_path, capsys):
    print(tmp_path)
    assert optimizer(prices.discount)(torch.ones(2), 0.1).tolist() == [1, 1]

def test_alias(optimizer):
    assert optimizer(prices.restock)(torch.ones(2)).tolist() == [1, 1]

def test_decorated():
    assert prices.taxed(torch.ones(2)).min() > 1

def test_refusal():
    with pytest.raises(Exception):
        torch.compile(prices.positive, backend="eager", fullgraph=True)(torch.ones(2))

def test_own_failure(optimizer):
    assert 1 + 1 == 3

def test_skips(optimizer):
    pytest.skip("needs a till")

@pytest.mark.xfail
def test_expected_failure(optimizer):
    assert optimizer(prices.rounded)(torch.ones(2)).sum() == 0

def test_skips_late():
    prices.taxed(torch.ones(2))
    pytest.skip("the rest needs a GPU")

@pytest.mark.xfail(strict=True)
def test_strict(optimizer):
    optimizer(prices.rounded)(torch.ones(2))

def test_spy():
    with unittest.mock.patch("torch.compile", wraps=torch.compile):
        torch.compile(prices.rounded, backend="eager")(torch.ones(2))

def test_plain():
    assert prices.rounded(torch.ones(1)) == 1

def test_nightly(optimizer):
    raise AssertionError

class Shelves(unittest.TestCase):
    def test_own_assert(self):
        self.assertEqual(torch.compile(lambda v: v + torch.compiler.is_compiling(), backend="eager")(torch.ones(1)), 1)
""",
    "tests/test_plain.py": """
import pytest, torch
from shop import Till, discount
from shop.prices import new_till, positive

@pytest.mark.parametrize("function", [discount])
def test_discount(function):
    for size in range(1, 11):
        assert function(torch.full((size,), 4.0)).sum() == 2 * size
    assert torch.jit.trace(lambda v: function(v), torch.ones(2))(torch.ones(2)).sum() == 0

def test_rejects():
    with pytest.raises(ValueError):
        discount(torch.ones(1), 2)

def test_till():
    till = Till()
    assert till.forward(torch.ones(2)) == till(torch.ones(2)) == 2 and till.sales == [2, 2]

def test_positive():
    assert positive(-torch.ones(2)).sum() == 2

def test_in_a_thread():
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(discount, torch.full((2,), 4.0)).result().sum() == 4

def test_late_option():
    for part in (*[0.5] * 40, 0.25):
        discount(torch.ones(2), part)

def test_nothing():
    assert new_till().sales == []
""",
}
COMPILED = "tests/test_compiled.py"
TARGETS = ("--tests", "tests/test_plain.py", "--target", "shop.*")


def library(root, settings=""):
    project = CaseProject(root)
    project.write(
        "pyproject.toml",
        f'[tool.pytest.ini_options]\nmarkers = ["quick"]\naddopts = "--strict-markers"\n{settings}',
    )
    for path, text in LIBRARY.items():
        project.write(path, text)
    return project


def cell_of(run, test, mode="as_written"):
    (only,) = [cell for cell in run.results.cells if cell.case.endswith(f"::{test}") and cell.mode == mode]
    return only


@pytest.fixture
def shop(tmp_path):
    return library(tmp_path / "my shop é")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    project = library(tmp_path_factory.mktemp("shop"))
    return project, project.run("--tests", COMPILED)


TAXED = found("values", expected="1.2", actual="1.3", site="shop/prices.py:19")


@pytest.mark.parametrize(
    ("test", "eager", "verdict", "findings", "reason"),
    [
        ("test_healthy[0.1]", "pass", "pass", [], ""),
        ("test_alias", "pass", "fail", [found("aliasing", actual="shared", related=("args[0]",), site="conftest.py:15")], ""),
        ("test_decorated", "pass", "fail", [TAXED], ""),
        ("test_refusal", "pass", "pass", [], "where the code expects an exception"),
        ("test_own_failure", "fail", "skipped", [], "eager gives no reference"),
        ("test_skips", "skipped", "skipped", [], "needs a till"),
        ("test_expected_failure", "pass", "pass", [], "expected to fail"),
        ("test_skips_late", "skipped", "fail", [TAXED], ""),
        ("test_strict", "pass", "fail", [found("raises", aspect="shared ending", words="XPASS")], ""),
        ("test_spy", "pass", "pass", [], ""),
        ("test_own_assert", "pass", "fail", [found("values"), found("raises", during="script", actual="AssertionError")], ""),
    ],
)  # fmt: skip
def test_what_a_test_gets(whole, test, eager, verdict, findings, reason):
    cell = cell_of(whole[1], test)
    assert (cell_of(whole[1], test, "eager").verdict, cell.verdict) == (eager, verdict), cell
    assert_findings(cell, *findings)
    said = "\n".join((cell.reason, *(one.reason for one in cell.not_compared))).strip()
    assert reason in said and (reason or findings or not said)


def test_a_failure_before_any_site_is_the_tests_own(whole):
    own = found("raises", stage="eager", site="", line=f"{COMPILED}:23", words="fails by itself")
    assert_findings(cell_of(whole[1], "test_own_failure", "eager"), own)


def test_the_suite_is_imported_once_and_the_rest_is_counted(whole):
    project, run = whole
    assert (project.root / "imports.log").read_text() == "conftest\n"
    assert (run.status, run.results.tests_without_site, run.results.tests_left_out) == (1, 1, 1)
    assert not any("test_plain" in name for name in (*run.results.cases, *run.verdicts))
    assert "1 test reached no site" in run.output and "1 test left out" in run.output
    assert "1 more test reached no site" in (project.root / "torchcase-results/comment.md").read_text()


def test_a_library_starts_green_and_sees_only_changes(shop):
    shop.write(
        "pyproject.toml",
        '[tool.torchcase]\ntests = ["tests/test_plain.py"]\ntargets = ["shop.*"]\nmodes = ["compile.eager", "export.nonstrict"]\n',
    )
    first = shop.run()
    failed = {cell.id: cell.findings[0].stage for cell in first.results.cells if cell.fails_run}
    assert failed == {"tests/test_plain.py::test_positive::export.nonstrict-cpu": "export"}, first.output
    (refusal,) = cell_of(first, "test_positive", "export.nonstrict").findings
    file, _, definition = refusal.site.rpartition(":")
    assert refusal.message.endswith(f", at {file}:{int(definition) + 1}")
    assert first.results.tests_without_site == 1 and len(first.results.cells) == 18
    counts = [
        cell_of(first, test, "compile.eager").calls_compared
        for test in ("test_discount[discount]", "test_till", "test_late_option")
    ]
    assert counts == [11, 2, 9]
    base = (shop.root / "torchcase-results/results.json").rename(shop.root / "base.json")

    known = shop.write(
        "torchcase-known.toml",
        '\ufeff# Ours.\r\n["tests/test_plain.py::test_till"]  # Slow.\r\ntimeout = 200\r\n',
    )
    assert shop.torchcase("bless", base).status == 0
    assert (
        b'# Ours.\r\n["tests/test_plain.py::test_till"]  # Slow.\r\ntimeout = 200\r\n\r\n["tests'
        in known.read_bytes()
    )
    source = shop.root / "shop/prices.py"
    source.write_text(
        source.read_text().replace(
            "prices.sum()\n", "prices.sum() + (prices.sum() * 1e-2 if torch.compiler.is_compiling() else 0)\n"
        )
    )
    second = shop.run("-k", "till or positive", "--mode", "export.*")
    assert cell_of(second, "test_positive", "export.nonstrict").verdict == "known"
    head = (shop.root / "torchcase-results/results.json").rename(shop.root / "head.json")
    report = shop.torchcase("report", head, "--base", base, "--format", "json")
    assert report.status == 1
    assert [(one["test"], one["class"]) for one in json.loads(report.output)["failures"]] == [
        ("tests/test_plain.py::test_till::export.nonstrict-cpu", "new")
    ]

    source.write_text(source.read_text().replace("prices if prices.sum() > 0 else -prices", "prices.abs()"))
    fixed = shop.run("tests/test_plain.py::test_positive::export.nonstrict-cpu")
    assert sorted(fixed.verdicts.values()) == ["fixed", "pass"]
    (shop.root / "torchcase-results/results.json").replace(head)
    assert shop.torchcase("bless", head).status == 0 and b"test_positive" not in known.read_bytes()


def test_workers_shards_flows_and_the_projects_own_options(shop):
    shop.write("pyproject.toml", '[tool.torchcase.ciflow.quick]\ntags = ["quick"]\n')
    options = ("--ciflow", "quick", "--no-default-ciflow", "--retries", "1", "--", "--backend", "aot_eager")
    run = shop.spawn("torchcase", "run", "--tests", "tests", "-n", "2", "--shard", "2/2", *options)
    assert run.status == 0, run.output
    assert [(cell.mode, cell.tags) for cell in run.results.cells] == [
        ("eager", ("quick",)),
        ("as_written", ("quick",)),
    ]
    assert run.results.cells[1].rerun.endswith("--mode as_written -- --backend aot_eager")
    assert f"{COMPILED}::test_alias" in run.results.cases


def test_a_suite_that_never_compiles_is_not_green(shop):
    run = shop.run("--tests", "tests/test_plain.py::test_till")
    assert run.status == 5 and "--target" in run.output


def test_a_file_that_cannot_be_collected_is_an_error_whatever_is_selected(shop):
    shop.write("tests/test_lost.py", "import no_such_module\n")
    shop.write(
        "tests/test_hung.py",
        "import threading, time\nthreading.Thread(target=time.sleep, args=(99,), daemon=True).start()\n",
    )
    run = shop.run("--tests", "tests", "-k", "test_decorated and eager")
    assert run.verdicts == {
        f"{COMPILED}::test_decorated::eager-cpu": "pass",
        "tests/test_lost.py::eager-cpu": "error",
    }
    assert "no_such_module" in run.output and "each cell will import the tests again" in run.output


@pytest.mark.parametrize(
    ("arguments", "known", "complaint"),
    [
        ((*TARGETS[:3], "shop.prizes.*"), "", "The nearest: shop.prices.*"),
        (("--tests", "tests", "--", "--no-such-option"), "", "--no-such-option"),
        (("--tests", "test"), "", "test: no such file"),
        (TARGETS[2:], "", "--tests PATH"),
        (TARGETS, '["tests/a.py::b"]\n\nknwon = []', "torchcase-known.toml:3: unknown key 'knwon'"),
        (TARGETS, "known = []", "torchcase-known.toml:1: 'known' is not a test's table"),
        (TARGETS, "[tests/a.py]", "not valid TOML"),
    ],
)
def test_bad_requests(shop, arguments, known, complaint):
    shop.write("torchcase-known.toml", known)
    run = shop.run(*arguments)
    assert (
        (run.status, run.results) == (4, None) and complaint in run.output and "Traceback" not in run.output
    ), run.output
