"""Works out the budgets that accept the graph breaks and recompiles which are new since a baseline."""

from collections.abc import Sequence

from torchcase_reports.formats.compiling import BUDGET_KEYS
from torchcase_reports.formats.results import Results
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import CiJob, Run

# Maps a header's key, such as `max_graph_breaks`, to its number.
Budgets = dict[str, int]


def accepting_budgets(results: Sequence[Results], baseline: Run) -> dict[str, Budgets]:
    """Returns them by case. One budget serves all of a case's cells, so it is the largest count of any."""
    failures = triage(Run(tuple(CiJob(files=(one,)) for one in results)), baseline).failures
    new = {
        (one.outcome.cell.case, event.aspect)
        for one in failures
        for event in one.new_events
        if one.outcome.cell
    }
    budgets: dict[str, Budgets] = {}
    for cell in (cell for one in results for cell in one.cells):
        for kind, key in BUDGET_KEYS.items():
            if cell.graph_log and (cell.case, kind) in new:
                # A budget counts a break once, by however many paths it is reached.
                count = (cell.graph_breaks or 0) if kind == "break" else cell.graph_log.count(kind)
                of_case = budgets.setdefault(cell.case, {})
                of_case[key] = max(of_case.get(key, 0), count)
    return budgets
