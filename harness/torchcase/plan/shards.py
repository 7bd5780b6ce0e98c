"""Splits a run's cases into shards of about equal duration, for `--shard I/N`."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from torchcase.modes import find_mode
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import PlannedCell, Results


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UserError(f"--shard {text}: write it as I/N, with I from 1 to N, as in 2/3.")
    return int(found[1]), int(found[2])


def recorded_durations(runs: Iterable[Results]) -> dict[str, float]:
    """Returns the seconds that each program took: a case, or one combination of its `params`."""
    durations: dict[str, float] = defaultdict(float)
    for results in runs:
        for cell in results.cells:
            durations[cell.program] += cell.duration
    return dict(durations)


def weigh_cases(cells: Iterable[PlannedCell], durations: Mapping[str, float]) -> dict[str, float]:
    """Returns each program's expected seconds: its recorded duration, or else a guess from its modes."""
    guesses: dict[str, float] = defaultdict(float)
    for cell in cells:
        mode = find_mode(cell.mode)
        guesses[cell.program] += mode.seconds if mode else 0
    return {case: durations.get(case) or round(guess, 3) for case, guess in guesses.items()}


def split(weights: Mapping[str, float], total: int) -> list[list[str]]:
    """Gives each case, longest first, to the lightest shard. Every machine gets the same answer."""
    shards: list[list[str]] = [[] for _ in range(total)]
    loads = [0.0] * total
    for case in sorted(weights, key=lambda name: (-weights[name], name)):
        lightest = loads.index(min(loads))
        shards[lightest].append(case)
        loads[lightest] += weights[case]
    return shards


def digest(shards: list[list[str]], cells: Iterable[PlannedCell]) -> str:
    """Returns a hash that is equal only for shards of one selection, split in one way."""
    plan = [sorted(shard) for shard in shards], sorted((cell.id, cell.label) for cell in cells)
    return hashlib.sha256(repr(plan).encode()).hexdigest()[:12]
