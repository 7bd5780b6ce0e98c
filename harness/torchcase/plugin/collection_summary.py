"""Which of pytest's items are cells. xdist carries only node ids, so these go on a channel of their own."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from torchcase_reports.formats.results import PlannedCell

_CHANNEL = "torchcase_roster"


class Roster(Struct):
    # By node id, in the order in which they will run.
    cells: dict[str, PlannedCell] = {}
    # The digest of the split into shards, if there is one.
    shard_plan: str = ""
    # Taken out by a conftest.py or a plugin, and the explanation.
    removed: list[PlannedCell] = []
    removed_by: str = ""
    # Taken out by the project's standing options, and those options.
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
        """One connection carries all of a worker's channels, so this arrives before its list of node ids."""
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(self._take)

    def _take(self, text: str) -> None:
        sent = msgspec.convert(json.loads(text), Roster)
        self.cells = {**self.cells, **sent.cells}
        self.shard_plan = sent.shard_plan
        self.removed, self.removed_by = sent.removed, sent.removed_by
        self.deselected, self.deselected_by = sent.deselected, sent.deselected_by
        self.tests, self.tests_left_out = sent.tests, sent.tests_left_out
        self.problem = self.problem or sent.problem
