"""What a cell records about compiling, to be held against the baseline's: breaks, recompiles and cost."""

from typing import Literal

from torchcase_reports.formats.stored import Record

EventKind = Literal["break", "recompile"]
# The header's key that limits each kind. `max_graphs` limits both.
BUDGET_KEYS: dict[EventKind, str] = {"break": "max_graph_breaks", "recompile": "max_recompiles"}


class GraphEvent(Record, frozen=True):
    """A graph break, or the recompiles that one guard caused."""

    kind: EventKind
    # Dynamo's reason for the break, or the guard that failed.
    reason: str
    # The innermost statement outside torch. For a guard, the one that first read what it is about.
    file: str = ""
    line: int = 0
    function: str = ""
    statement: str = ""
    # How many recompiles. For a break, by how many paths through the source it was reached.
    count: int = 1
    # If the statement is in an installed package: the project's own line that led there.
    caller: str = ""
    # The break is in a loop, so Dynamo compiled nothing of the function around that.
    in_loop: bool = False
    # If the log has several `programs`: those in whose calls Dynamo met the break.
    met_in: tuple[str, ...] = ()

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""


class GraphLog(Record, frozen=True):
    """The graph breaks and recompiles of one cell."""

    events: tuple[GraphEvent, ...] = ()
    # How many calls had each digest of their tensors' shapes and dtypes. It shows an edit to the calls.
    calls: dict[str, int] = {}
    # In a script or a test: the names of the functions and modules that it called.
    programs: tuple[str, ...] = ()
    # The header's `max_graphs`, `max_graph_breaks` and `max_recompiles`, where it has them.
    budgets: dict[str, int] = {}

    def count(self, kind: EventKind) -> int:
        return sum(event.count for event in self.events if event.kind == kind)

    def budget_for(self, kind: EventKind) -> str:
        """Returns the key of the budget that takes the baseline's place for this kind, if there is one."""
        return next((key for key in (BUDGET_KEYS[kind], "max_graphs") if key in self.budgets), "")


class Cost(Record, frozen=True):
    """What compiling or exporting cost in one cell."""

    # CPU time in Dynamo and its backend, or in export. The C++ compiler's is left out.
    seconds: float = 0.0
    # The peak of the cell's process, in MiB.
    memory: int = 0
    # The operators in all of its graphs, and the kernels that Inductor generated.
    nodes: int = 0
    kernels: int = 0
