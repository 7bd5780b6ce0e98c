"""Removes a draft's statements that cannot run in a scratch folder, such as one that appends to a log."""

import ast
import re
from collections.abc import Iterator

from torchcase.experiment.pool import Pool
from torchcase.experiment.processes import FILE_NAME
from torchcase.experiment.question import Experiment
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.trees import preorder
from torchcase.explore.shrink.writing import experiment_text
from torchcase.modes import eager_mode
from torchcase.syntax.parsing import parse

# Each costs a run.
_MAX_TAKEN_OUT = 12
_FRAME = re.compile(rf"^{re.escape(FILE_NAME)}:(\d+) in ", re.MULTILINE)


class FailingStatements:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        # The first exception that the program itself does not raise, with its statement.
        self.first = ""

    def removed_from(self, draft: Draft) -> Iterator[Draft]:
        """Yields the draft without the statements that raise, if any do and it then runs."""
        whole = draft
        for _ in range(_MAX_TAKEN_OUT):
            (result,) = self._pool.run_afresh(Experiment(eager_mode(), source=experiment_text(draft)))
            raised = result.refusal
            lines = _FRAME.findall(raised)
            if not lines:
                yield from [] if raised or draft is whole else [draft]
                return
            statement = _statement_at(draft, int(lines[-1]))
            source = ast.unparse(statement).partition("\n")[0]
            self.first = self.first or f"`{source}` ends in: {raised.splitlines()[0]}"
            draft = draft.edited({statement: ()}, prunes=False)


def _statement_at(draft: Draft, line: int) -> ast.stmt:
    """Returns the innermost statement on this line of the file that was run."""
    written, own = (
        [node for node in preorder(tree) if isinstance(node, ast.stmt)]
        for tree in (parse(experiment_text(draft)), draft.tree)
    )
    # The file starts with a title, which the draft lacks.
    pairs = zip(written[1:], own, strict=True)
    return [ours for one, ours in pairs if line in _lines_of(one)][-1]


def _lines_of(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)
