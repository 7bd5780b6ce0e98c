"""Records which cells pytest collected, and which it left out.

xdist carries only node ids from its workers to the controller, so this record travels on a channel of its
own.
"""

import json
from typing import Any

import msgspec
from msgspec import Struct

from torchcase_reports.formats.results import PlannedCell

_CHANNEL = "torchcase_collection"


class CollectionSummary(Struct):
    # By node id, in the order in which they will run.
    cells: dict[str, PlannedCell] = {}
    # The digest of the split into shards, if there is one.
    shard_plan: str = ""
    # Taken out by a conftest.py or a plugin, and the explanation.
    removed: list[PlannedCell] = []
    removed_by: str = ""
    # Taken out by the project's own options, as in `addopts`, and those options.
    deselected: list[PlannedCell] = []
    deselected_by: str = ""
    # The project's own tests, selected or not; how many its pytest took out; or why it could not collect.
    tests: list[str] = []
    tests_left_out: int = 0
    problem: str = ""

    def send(self, workerinput: dict[str, Any]) -> None:
        # A file's name may hold lone surrogates, which execnet cannot carry but an escaped string can.
        workerinput[_CHANNEL].send(json.dumps(msgspec.to_builtins(self)))

    def listen_to(self, node: Any) -> None:
        """Receives an xdist worker's summary, which arrives before its node ids on the same connection."""
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(self._receive)

    def _receive(self, text: str) -> None:
        sent = msgspec.convert(json.loads(text), CollectionSummary)
        sent.cells = {**self.cells, **sent.cells}
        sent.problem = self.problem or sent.problem
        for name in self.__struct_fields__:
            setattr(self, name, getattr(sent, name))
