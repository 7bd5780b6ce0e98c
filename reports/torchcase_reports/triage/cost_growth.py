"""Finds the costs of compiling that have grown since the baseline by more than noise explains."""

from collections.abc import Iterator

from torchcase_reports.formats.results import Cell

# For each measure: its words, the factor by which it must grow, and the least amount. Two runners can
# differ twofold in speed, and a process's memory depends on what its fork server had loaded.
_MEASURES = {
    "seconds": ("compile seconds", 2.5, 2),
    "memory": ("peak memory in MiB", 1.25, 300),
    "nodes": ("graph nodes", 1.2, 5),
    "kernels": ("kernels", 1.2, 1),
}


def cost_growth(before: Cell, now: Cell) -> Iterator[str]:
    """Yields a phrase for each, such as "graph nodes: 12 → 40"."""
    made_other_calls = before.calls_made != now.calls_made or (
        before.graph_log and now.graph_log and before.graph_log.calls != now.graph_log.calls
    )
    if not (before.cost and now.cost) or made_other_calls or before.verdict != now.verdict:
        return
    for name, (words, factor, least) in _MEASURES.items():
        old, new = getattr(before.cost, name), getattr(now.cost, name)
        if new >= max(factor * old, old + least):
            yield f"{words}: {old:,} → {new:,}"
