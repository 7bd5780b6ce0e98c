"""`torchcase bisect`: once from end to end, and its choices on cells built by hand."""

import pytest
from msgspec.structs import replace

from git_project import GitProject
from report_builders import SLOW, WRONG, cell, failing
from reports.triage.test_regressions import ITEM, LARGER, OUTPUT, PRINT, STEP, compiled, sketched
from torchcase.commits.git import Git
from torchcase.commits.running import CannotRun
from torchcase.commits.worktree import worktree_of
from torchcase.explore.bisect.goal import goals
from torchcase.explore.bisect.search import Search

NEGATED = replace(OUTPUT, marks=(-0.5, 0.2, -0.1, 0.0))


@pytest.fixture
def repository(tmp_path):
    return GitProject(tmp_path / "my project é")


def test_it_names_the_commit_that_changed_a_result(repository):
    def library(factor):
        return f"def scale(v):\n    return v * {factor}\n"

    good = repository.commit("first", source=library(2))
    repository.commit("harmless", source="\n" + library(2))
    culprit = repository.commit("culprit", source=library(3))
    repository.git("rm", "--quiet", "source.py")
    repository.commit("does not build")
    repository.write("cases/_inputs.py", "import torch\nargs = (torch.ones(3),)\n")
    repository.add("a", "from _inputs import args\nfrom built import scale as model\n")
    repository.commit("adds the case", source=library(3))
    before = repository.state()
    run = repository.torchcase(
        "bisect", "cases/a.py::eager-cpu", "--good", good, "--build", "cp source.py built.py"
    )
    assert (run.status, repository.state()) == (0, before), run.output
    assert f"first bad commit: {culprit}" in run.output and "1.5 times as large" in run.output


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--good", "HEAD"], "does not come before"),
        (["--good", "HEAD~1", "--check", "result"], "results"),
        (["--good", "HEAD~1", "--build", "false"], "does not build"),
    ],
)
def test_a_search_that_cannot_start(repository, arguments, said):
    repository.add("a")
    repository.commit("first")
    repository.commit("second")
    run = repository.torchcase("bisect", "cases/a.py::eager-cpu", *arguments)
    assert run.status == 4 and said in run.output


def test_findings_come_first_and_what_the_good_commit_has_is_no_goal():
    good = replace(compiled(PRINT), sketch=sketched(OUTPUT).sketch, findings=(SLOW,))
    bad = replace(compiled(PRINT, STEP, ITEM), sketch=sketched(LARGER).sketch, findings=(SLOW, WRONG))
    bad = replace(bad, graph_log=replace(bad.graph_log, budgets={"max_graphs": 9}))
    assert [goal.check for goal in goals(good, bad)] == ["values", "breaks", "recompiles", "results"]
    assert list(goals(bad, bad)) == []


class Scripted:
    """Stands for `Checkouts`. Each commit gives its cells in turn, and None for not running."""

    def __init__(self, cells):
        self._cells = cells

    def run(self, commit):
        given = self._cells[commit]
        found = (given.pop(0) if len(given) > 1 else given[0]) if isinstance(given, list) else given
        if found is None:
            raise CannotRun("it does not build", "")
        return found


@pytest.mark.parametrize(
    ("history", "suspects", "is_confirmed"),
    [
        ([cell()] * 6 + [failing()] * 4, [6], True),
        ([cell(), failing()], [1], True),
        ([cell(), None, None, cell(), failing(), None, None, failing()], [4], True),
        ([cell(), cell(), None, failing(finding=SLOW), failing(), failing()], [2, 3, 4], False),
        ([cell(), cell(), [failing(), cell()], failing()], [2], False),
        (
            [compiled(), compiled(PRINT), compiled(), compiled(replace(ITEM, line=1)), compiled(ITEM)],
            [3],
            True,
        ),
        ([sketched(one) for one in (OUTPUT, NEGATED, NEGATED, NEGATED, OUTPUT, LARGER, LARGER)], [5], True),
    ],
    ids=["finding", "adjacent", "skips", "hidden", "flaky", "break", "result"],
)
def test_the_search(repository, history, suspects, is_confirmed):
    commits = [repository.commit(f"number {number}") for number in range(len(history))]
    with worktree_of(Git(repository.root)) as worktree:
        worktree.check_out(commits[0])
        checkouts = Scripted(dict(zip(commits, history, strict=True)))
        search = Search(worktree.own, checkouts, next(goals(history[0], history[-1])), print)
        found = search.suspects(commits[0], commits[-1])
        assert found == [commits[number] for number in suspects]
        assert search.is_confirmed(found[-1]) == is_confirmed
