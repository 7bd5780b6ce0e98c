"""Keeps a case's cells on one xdist worker, so that eager runs once for all of them."""

from typing import Any

from xdist.scheduler import LoadScopeScheduling

from torchcase.names import parse_cell


class CaseScheduler(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: Any, log: Any) -> None:
        # The collector has already put the longest cases first.
        config.option.loadscopereorder = False
        super().__init__(config, log)

    def _split_scope(self, nodeid: str) -> str:
        cell = parse_cell(nodeid, "")
        return f"{cell.case} {cell.label}" if cell else nodeid
