"""Chooses which of a script's calls are recorded. Every run of the script makes the same choice.

Recording is slow, so a long loop gets a sample. Whether a call will make a new graph cannot be known ahead,
nor in eager. So one that does is noted as missed, and the host asks for it in a further run of both sides.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Collection

import torch

from ... import torch_compat
from ...protocol.scripts import MAX_AT_A_SITE
from ...record.arguments import Arguments
from ..sites.registry import TrackedProgram

MAX_IN_ALL = 1000
# A test that never meant to compile pays for these, and in an export mode each may be an export.
MAX_OF_A_TARGET = 8
MAX_OF_ALL_TARGETS = 32
# A larger integer is more likely a step or a size than an axis or a choice.
_MAX_CHOICE = 8


class CallSampler:
    """Takes the first calls of each site, and then each one with a new signature."""

    def __init__(self, also_recorded: Collection[str]) -> None:
        self._also_recorded = set(also_recorded)
        self._at_site: Counter[str] = Counter()
        self._of_targets = 0
        self._signatures: set[object] = set()

    def should_record(self, tracked: TrackedProgram, key: str, arguments: Arguments) -> bool:
        # A call that the host asked for is not counted, so that the usual sample stays the same.
        if key in self._also_recorded:
            return True
        here = self._at_site[tracked.site.where]
        if tracked.is_target:
            is_early = here < MAX_OF_A_TARGET and self._of_targets < MAX_OF_ALL_TARGETS
        else:
            is_early = here < MAX_AT_A_SITE
        if sum(self._at_site.values()) >= MAX_IN_ALL:
            return False
        signature = tracked, _signature(tracked, arguments)
        if signature in self._signatures and not is_early:
            return False
        self._signatures.add(signature)
        self._at_site[tracked.site.where] += 1
        self._of_targets += tracked.is_target
        return True


def _signature(tracked: TrackedProgram, arguments: Arguments) -> object:
    """Returns what usually makes a new graph: sizes, dtypes, options, grad mode and `training`."""
    with torch_compat.without_overrides():
        leaves = tuple(map(_leaf_signature, torch_compat.leaves_of(arguments.by_path())))
    is_training = isinstance(tracked.source, torch.nn.Module) and tracked.source.training
    return leaves, tuple(arguments.kwargs), torch.is_grad_enabled(), is_training


def _leaf_signature(leaf: object) -> object:
    if isinstance(leaf, torch.Tensor):
        return leaf.dtype, leaf.requires_grad, leaf.is_nested or str(leaf.shape)
    is_small = isinstance(leaf, int) and abs(leaf) <= _MAX_CHOICE
    is_choice = is_small or isinstance(leaf, (str, torch.dtype, enum.Enum))
    return leaf if is_choice else type(leaf)
