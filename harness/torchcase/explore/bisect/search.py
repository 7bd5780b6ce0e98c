"""Has `git bisect` narrow a range of commits down to the first bad one, and confirms that."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from torchcase.commits.git import Git
from torchcase.commits.running import CannotRun
from torchcase.explore.bisect.checkouts import Checkouts
from torchcase.explore.bisect.goal import Goal, State
from torchcase_reports.formats.results import Cell


@dataclass
class Search:
    """One bisection. Its state is that of our own worktree, so the user may be bisecting too."""

    git: Git
    checkouts: Checkouts
    goal: Goal
    # Gets a line about each commit that was tried.
    tell: Callable[[str], None]
    # The cell at each commit where it ran.
    cells: dict[str, Cell] = field(default_factory=dict)

    def suspects(self, good: str, bad: str) -> list[str]:
        """Returns the first bad commit. If skipped ones hide which that is, it returns all that may be."""
        # git exits with 2 once only skipped commits are left, which the list of suspects tells too.
        self.git("bisect", "start", "--no-checkout", bad, good, "--")
        known_good, skipped = [good], set[str]()
        while True:
            left = self.git("rev-list", "--reverse", bad, "--not", *known_good, "--").split()
            untried = set(left) - skipped - {bad}
            if not untried:
                return left
            commit = self.git.commit("BISECT_HEAD")
            state = self._try(
                commit, f"{len(untried)} left, about {math.ceil(math.log2(len(untried) + 1))} steps"
            )
            if state == "bad":
                bad = commit
            elif state == "good":
                known_good.append(commit)
            else:
                skipped.add(commit)
            self.git.attempt("bisect", state, commit)
            if commit not in untried:
                return left

    def is_confirmed(self, commit: str) -> bool:
        """Runs the commit and its parents again. A fault that comes and goes would have misled the search."""
        expected: dict[str, State] = {commit: "bad", **dict.fromkeys(self.parents(commit), "good")}
        return all(self._try(one, "to confirm") == state for one, state in expected.items())

    def parents(self, commit: str) -> list[str]:
        return self.git("rev-parse", f"{commit}^@").split()

    def _try(self, commit: str, progress: str) -> State:
        state: State
        try:
            self.cells[commit] = self.checkouts.run(commit)
            state, why = self.goal.state_of(self.cells[commit])
        except CannotRun as error:
            state, why = "skip", error.why
        self.tell(f"{state:4}  {self.git.title(commit)}  ({'; '.join(filter(None, (why, progress)))})")
        return state
