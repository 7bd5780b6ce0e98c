"""Counts what a search has tried, so that "nothing found" means something."""

from collections import Counter
from dataclasses import dataclass, field

from torchcase.explore.find.leads import BatchResult
from torchcase.explore.find.plan import Batch


@dataclass
class Coverage:
    # Variants that were compared with eager, by mode, and their calls.
    variants: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    # The starting points that had such a variant: by name, and by name and mode.
    searched: set[str] = field(default_factory=set)
    subjects: set[str] = field(default_factory=set)
    # The variants with each kind of change, and with each kind of values.
    changes: Counter[str] = field(default_factory=Counter)
    values: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    # Why a program was not searched in some mode.
    obstacles: dict[str, str] = field(default_factory=dict)

    def add(self, batch: Batch, result: BatchResult) -> None:
        if result.obstacle:
            self.obstacles[batch.subject] = result.obstacle
        self.left_out += result.left_out
        for variant, values in result.judged:
            self.variants[batch.mode] += 1
            self.calls += len(values)
            self.searched.add(variant.start.name)
            self.subjects.add(batch.subject)
            self.changes.update(change.kind for change in variant.changes)
            self.values.update(values)
