"""Implements `torchcase bisect`, which names the commit that brought a cell's finding, break or result."""

from collections.abc import Iterator

import click
from rich.console import Console

from torchcase.checks import all_checks
from torchcase.cli.one_cell import named_cell, target_option
from torchcase.cli.parameters import PATH_TEXT, at_most_one, interpreter_options
from torchcase.commits.git import Git
from torchcase.commits.running import CannotRun, Request
from torchcase.commits.worktree import worktree_of
from torchcase.explore.bisect.checkouts import Checkouts
from torchcase.explore.bisect.goal import KINDS, Goal, changed_values, goals
from torchcase.explore.bisect.search import Search
from torchcase.plan.cells import Planned
from torchcase.show.cell_text import printable
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.formats.results import Cell


@click.command("bisect")
@click.argument("cell_id", metavar="CELL", type=PATH_TEXT)
@click.option("--good", required=True, metavar="REF", help="A commit from before the change.")
@click.option("--bad", default="HEAD", show_default=True, metavar="REF", help="A commit from after it.")
@click.option("--build", metavar="COMMAND", help="Build each commit with this. One that fails is skipped.")
@click.option("--check", metavar="NAME", help=f"Follow this check's finding, or one of: {', '.join(KINDS)}.")
@target_option()
@interpreter_options()
def command(
    cell_id: str,
    good: str,
    bad: str,
    build: str | None,
    check: str | None,
    targets: tuple[str, ...],
    python: str | None,
    torch: str | None,
    provider: str | None,
) -> int:
    """Name the first commit with the cell's finding, new graph break or recompile, or changed result.

    CELL is PATH::MODE-DEVICE, as `torchcase run` names it. The working tree is not touched.
    """
    at_most_one(python=python, torch=torch)
    if check is not None and check not in (names := (*all_checks(), *KINDS)):
        raise UserError(f"unknown check {check!r}. {nearest(check, names)}")
    named = named_cell(cell_id, targets)
    git = Git.around(named.project.root)
    first, last = git.commit(good), git.commit(bad)
    if first == last or git.attempt("merge-base", "--is-ancestor", first, last).returncode:
        raise UserError(
            f"--good {good} does not come before {bad}. Try --good $(git merge-base {good} {bad})."
        )
    planned = named.planned(python, torch, provider)
    if not planned.case.path.is_file():
        raise UserError(f"{planned.case.path}: no such file. Check the cell's id.")
    # Its id with an absolute path. For a test, the options give the mode and the device.
    cell, test = (
        f"{planned.case.path}::{name.partition('::')[2]}" for name in (planned.cell.id, planned.case.name)
    )
    cases, tests = ((), (test,)) if planned.case.suite else ((cell,), ())
    request = Request(named.project.root, cases, tests, tuple(_options(planned)), build or "", bool(build))

    with worktree_of(git) as worktree, Console(stderr=True).status("running a commit"):
        checkouts = Checkouts(worktree, request, planned)
        if checkouts.always_carries:
            _say(f"{planned.case.name} is not as committed, so every commit runs it as it is now")
        at_bad, at_good = _at_an_end(checkouts, git, "bad", last), _at_an_end(checkouts, git, "good", first)
        goal = _chosen(list(goals(at_good, at_bad)), check, f"between {good} and {bad}")
        search = Search(worktree.own, checkouts, goal, _say)
        suspects = search.suspects(first, last)
        if len(suspects) > 1:
            _say("\nskipped commits hide which is the first bad one. It is one of:")
            _say("\n".join(f"  {git.title(commit)}" for commit in suspects))
            return 1
        return _conclude(search, suspects[0], good)


def _options(planned: Planned) -> Iterator[str]:
    yield from (f"--mode={planned.mode.name}", f"--device={planned.device}")
    if planned.interpreter.flags:
        yield f"--python={planned.interpreter.executable}"
    yield from (f"--target={glob}" for glob in (planned.case.suite.targets if planned.case.suite else ()))


def _at_an_end(checkouts: Checkouts, git: Git, end: str, commit: str) -> Cell:
    _say(f"{end:4}  {git.title(commit)}  (as given)")
    try:
        return checkouts.run(commit)
    except CannotRun as error:
        advice = f"Choose another with --{end}, or prepare it with --build COMMAND."
        raise error.as_user_error(f"the {end} commit cannot be used", advice) from None


def _chosen(found: list[Goal], check: str | None, between: str) -> Goal:
    if not found:
        raise UserError(
            f"the cell gained no finding, graph break or recompile {between}, and its results are the same. "
            "Choose an earlier --good, or commit the change."
        )
    # To triage, a new break or recompile is a finding of `graphs` too.
    wanted = {"graphs": ("graphs", "breaks", "recompiles")}.get(check or "", (check,))
    goal = next((one for one in found if check is None or one.check in wanted), None)
    others = ", ".join(dict.fromkeys(one.check for one in found if not goal or one.check != goal.check))
    if goal is None:
        raise UserError(f"--check {check}: nothing of that kind is new {between}. These are: {others}.")
    _say(f"looking for: {goal.shown_in(goal.bad)}")
    if others:
        _say(f"also new, for --check: {others}")
    return goal


def _conclude(search: Search, commit: str, good: str) -> int:
    title, goal = search.git.title(commit), search.goal
    if not search.is_confirmed(commit):
        _say(f"\nthe search ended at {title}, but running it and its parent again did not confirm that.")
        _say("What is looked for may come and go between runs.")
        return 1
    _say(
        f"\nfirst bad commit: {commit}\n  {title.partition(' ')[2]}\n  {goal.shown_in(search.cells[commit])}"
    )
    for parent in search.parents(commit)[:1] if goal.check == "results" else ():
        if changed_values(goal.good, search.cells[parent]):
            _say(f"the result had changed before that too. To find where: --good {good} --bad {parent[:12]}")
    return 0


def _say(text: str) -> None:
    print(printable(text), flush=True)
