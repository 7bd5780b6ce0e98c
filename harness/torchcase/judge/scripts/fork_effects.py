"""Tells a script's own faults from what the fork for its gradients has done to it.

That fork shares files and shared memory with the script, and a hook that it fires may write to them.
"""

from collections.abc import Callable

from torchcase.judge.outcome import CheckedRun
from torchcase.judge.runs import Runs


def without_fork_effects(check: Callable[[], CheckedRun], runs: Runs) -> CheckedRun:
    """Checks a mode. What shows after the fork is dropped only if it comes and goes with the fork."""
    runs.forked_call = 0
    first = check()
    differences, forked_call = first.outcome.differences, runs.forked_call
    before_fork = [found for found in differences if 0 < found.call <= forked_call and not found.is_held]
    if not forked_call or len(before_fork) == len(differences):
        return first
    runs.forks_backward = False
    unforked = check()
    if unforked.outcome.differences:
        return unforked
    runs.forks_backward = True
    # A fault may also come and go, as a race does.
    if before_fork or not check().outcome.differences:
        return first
    runs.forks_backward = False
    return unforked
