"""A case with `params`, from its header to its reports."""

import shlex

import pytest

from report_builders import Rendered, cell, decision, failing, run
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase_reports.errors import UserError

GRID = 'params = { dtype = ["float32", "float16", "bfloat16"], scale = [1, 2, 3, 4] }'
WRONG_IN_BFLOAT16 = """
def build(dtype, scale):
    def model(x):
        is_wrong = torch.compiler.is_compiling() and x.dtype == torch.bfloat16
        return x * scale + (8 if is_wrong else 0)

    return {"model": model, "args": (torch.ones(2, dtype=getattr(torch, dtype)),)}
"""
ONE = "cases/grid.py::compile.eager-cpu[dtype=bfloat16,scale=3]"
ANY = 'def build(**params):\n    return {"model": lambda: params}'


def listed(project, *arguments):
    output = project.run("--device", "cpu", "--collect-only", *arguments).output
    return [line for line in output.splitlines() if "::" in line]


@pytest.fixture
def grid(project):
    project.add("grid", WRONG_IN_BFLOAT16, GRID, modes=["compile.eager"])
    return project


def test_a_fault_in_one_dtype_fails_its_four_cells_and_is_blessed_in_one_entry(grid):
    first = grid.run("--device", "cpu")
    wrong = {f"cases/grid.py::compile.eager-cpu[dtype=bfloat16,scale={scale}]" for scale in (1, 2, 3, 4)}
    assert len(first.verdicts) == 24
    assert {name for name, verdict in first.verdicts.items() if verdict != "pass"} == wrong
    comment = Rendered((grid.root / "torchcase-results/comment.md").read_text()).text
    assert "dtype=bfloat16,scale=3" in comment and "dtype=float16" not in comment.partition("FAIL")[0]

    assert grid.torchcase("bless").status == 0
    (entry,) = read_case(grid.root / "cases/grid.py", grid.root, {}, check_names()).header.known
    assert entry.params == {"dtype": "bfloat16"}
    second = grid.run("--device", "cpu", "-k", "scale=3")
    assert second.status == 0 and [name for name, one in second.verdicts.items() if one != "pass"] == [ONE]


def test_a_cells_id_serves_to_rerun_debug_and_reproduce_it(grid, run_script):
    (failed,) = grid.run(ONE).results.cells
    assert (failed.id, failed.params) == (ONE, {"dtype": "bfloat16", "scale": 3})
    assert grid.run(*shlex.split(failed.rerun)[2:]).verdicts == {ONE: "fail"}
    script = grid.root / "show.py"
    assert (
        grid.torchcase("repro", ONE, "--results", "torchcase-results/results.json", "-o", script).status == 0
    )
    assert "Tensor-likes are not close" in run_script(script, grid.root).output
    grid.add(
        "grid", WRONG_IN_BFLOAT16.replace("    def model", "    print(dtype, scale)\n    def model"), GRID
    )
    assert "bfloat16 3" in grid.spawn("torchcase", "debug", ONE.replace("compile.eager", "eager")).output


def test_keywords_pick_combinations(grid):
    assert listed(grid, "-k", "dtype=bfloat16 and scale=3 and compile") == [ONE]


def test_shards_split_a_case_by_its_combinations(grid):
    first, second = (listed(grid, "--shard", f"{index}/2") for index in (1, 2))
    assert len(first) == len(second) == 12
    assert not {name.partition("[")[2] for name in first} & {name.partition("[")[2] for name in second}


def test_skip_and_ignore_hold_for_their_combinations_only(project):
    header = """
    params = { dtype = ["bfloat16"], scale = [1, 2, 3, 4] }
    skip = [{ params = { scale = [1, 2] }, reason = "why" }]
    ignore = [{ params = { scale = 3 }, check = "values", reason = "why" }]
    """
    project.add("grid", WRONG_IN_BFLOAT16, header, modes=["compile.eager"])
    cells = project.run("--device", "cpu", "-k", "compile").results.cells
    assert [one.verdict for one in cells] == ["skipped", "skipped", "pass", "fail"]


def test_values_that_look_alike_are_different_cells(project):
    values = [1, "1", 1.0, True, "true", [1], "a,b=c]", "é ::", {"k": 1}]
    project.add("a", ANY, 'params.v = [1, "1", 1.0, true, "true", [1], "a,b=c]", "é ::", { k = 1 }]')
    cells = project.run("--device", "cpu").results.cells
    assert [repr(one.params["v"]) for one in cells] == list(map(repr, values))
    assert len({one.id for one in cells}) == len(values)
    assert set(listed(project, *(one.id for one in cells))) == {one.id for one in cells}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("model = torch.neg", "has no function `build`. Define `build(size)`"),
        ("def build(width): ...", "`build` does not fit params"),
        ("def build(size):\n    return torch.neg", "`build` returned a builtin_function_or_method"),
        ("def build(size):\n    return {'model': torch.neg, 'arg': ()}", "Did you mean 'args'?"),
        ("def build(size):\n    return {}", "the case has no `model`"),
        ("def build(size):\n    raise KeyError(size)", "`build` raised KeyError"),
    ],
)
def test_a_build_that_does_not_fit_is_an_error(project, body, said):
    project.add("a", body, "params.size = [1]")
    (result,) = project.run("--device", "cpu").results.cells
    assert result.verdict == "error" and said in result.reason and "cases/a.py" in result.reason


@pytest.mark.parametrize(
    ("header", "said"),
    [
        (
            f"params = {{ a = {[*range(40)]}, b = {[*range(40)]} }}",
            "1,600 combinations, and the limit is 1,000",
        ),
        ("params.a = []", "params.a is empty"),
        ("params.a = [1, 1]", "lists 1 twice"),
        ("params.a = [2026-01-01]", "a date or a time"),
        ("params.not-a-name = [1]", "cannot be a parameter"),
        ('params.size = [1]\nskip = [{ params.sise = 1, reason = "why" }]', "Did you mean 'size'?"),
        ('params.size = [1]\nskip = [{ params.size = 2, reason = "why" }]', "which params does not list"),
        ("params.a = [1]\nscript = true", "a script has no `build`"),
    ],
)
def test_a_bad_grid_is_refused_with_its_line(project, header, said):
    file = project.add("a", ANY, header)
    with pytest.raises(UserError, match=r"cases/a\.py:\d+") as refusal:
        read_case(file, project.root, {}, check_names())
    assert said in str(refusal.value)


def test_a_failure_on_trunk_excuses_only_its_own_combination():
    half, single = {"dtype": "float16"}, {"dtype": "float32"}
    trunk = run(failing(params=half), cell(params=single))
    assert decision(run(failing(params=half)), trunk)[0] == "broken_trunk"
    assert decision(run(failing(params=single)), trunk)[0] == "new"
