"""Keeps a program's cells on one xdist worker, so that eager runs once for all of them."""

from typing import Any

from xdist.scheduler import LoadScopeScheduling

from torchcase.plugin.collection_summary import CollectionSummary


class CaseScheduler(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: Any, log: Any, summary: CollectionSummary) -> None:
        self._summary = summary
        # The collection has already put the longest cases first.
        config.option.loadscopereorder = False
        super().__init__(config, log)

    def _split_scope(self, nodeid: str) -> str:
        cell = self._summary.cells.get(nodeid)
        return f"{cell.program} {cell.label}" if cell else nodeid

    def remove_node(self, node: Any) -> str | None:
        """Marks the cell that killed a worker as done, or xdist would hand it to the next worker too."""
        units = self.assigned_work[node]
        pending = [(unit, cell) for unit in units.values() for cell, done in unit.items() if not done]
        for unit, cell in pending[:1]:
            unit[cell] = True
        for scope in [scope for scope, unit in units.items() if all(unit.values())]:
            del units[scope]
        super().remove_node(node)
        return str(pending[0][1]) if pending else None
