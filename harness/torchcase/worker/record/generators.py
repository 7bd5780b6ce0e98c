"""Seeds, saves and restores the random generators of Python, NumPy and torch."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import pickle
import random
import sys
import traceback
import zlib
from collections.abc import Iterator
from typing import Any

import torch

from .. import torch_compat
from ..protocol.jobs import Rank
from . import failure, tensors

_SEED_PYTHON = random.Random.seed


def seed_program(rank: Rank | None = None) -> None:
    """Seeds every generator, and those that the program will make, before its first line runs."""
    # Ranks with equal inputs would hide a gradient that is never reduced.
    seed = rank.index if rank else 0
    seed_all(seed)
    _seed_new_generators(seed)


def seed_all(seed: int = 0) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    # torch imports NumPy wherever it is installed.
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)


def _seed_new_generators(seed: int) -> None:
    """Seeds what would otherwise ask the system, as NumPy's `default_rng()` and `random.Random()` do."""
    entropy = random.Random(seed).getrandbits
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.bit_generator.randbits = entropy

    def seed_python(generator: random.Random, a: Any = None, version: int = 2) -> None:
        _SEED_PYTHON(generator, entropy(64) if a is None and _prepares_inputs() else a, version)

    def seed_torch() -> int:
        return int(
            torch.manual_seed(entropy(63)).initial_seed() if _prepares_inputs() else torch.random.seed()
        )

    torch_compat.never_compile(seed_python.__code__, seed_torch.__code__, _prepares_inputs.__code__)
    random.Random.seed = seed_python  # type: ignore[method-assign, assignment]
    random.seed = seed_python.__get__(random.getstate.__self__)  # type: ignore[attr-defined]
    torch.seed = seed_torch


def _prepares_inputs() -> bool:
    """Says if the user's code is asking for a seed outside a call. Inside, Dynamo makes its own generator."""
    if torch_compat.is_under_dynamo():
        return False
    frames = [
        frame for frame, _ in traceback.walk_stack(sys._getframe(2)) if frame.f_globals is not vars(random)
    ]
    is_in_call = any(frame.f_globals.get("__package__") == __package__ for frame in frames)
    return failure.is_users(frames[0].f_code.co_filename) and not is_in_call


def save(device: str) -> bytes:
    numpy = sys.modules.get("numpy")
    state = (random.getstate(), numpy and numpy.random.get_state(), _torch_states(device))
    return pickle.dumps(state)


def restore(saved: bytes, device: str) -> None:
    python_state, numpy_state, torch_states = pickle.loads(saved)
    random.setstate(python_state)
    if numpy_state:
        sys.modules["numpy"].random.set_state(numpy_state)
    with torch_compat.without_overrides():
        for (owner, *which), state in zip(_owners(device), torch_states):
            owner.set_rng_state(torch.frombuffer(bytearray(state), dtype=torch.uint8), *which)


@contextlib.contextmanager
def preserved(device: str) -> Iterator[None]:
    """Takes back the random draws of a block that eager's run does not have."""
    saved = save(device)
    try:
        yield
    finally:
        restore(saved, device)


class StateSeries:
    """Saves or restores one state after another. Each is kept as its small difference from the last."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._last = b""

    def save_next(self) -> str:
        packer, self._last = zlib.compressobj(1, memLevel=4, zdict=self._last), save(self._device)
        return base64.b64encode(packer.compress(self._last) + packer.flush()).decode()

    def restore_next(self, saved: str) -> None:
        self._last = zlib.decompressobj(zdict=self._last).decompress(base64.b64decode(saved))
        restore(self._last, self._device)


def digest(device: str) -> str:
    return hashlib.sha256(b"".join(_torch_states(device))).hexdigest()[:12]


@contextlib.contextmanager
def reseeded(offset: int, call: int) -> Iterator[None]:
    """Gives a call other draws, even one that seeds torch itself."""
    original = torch.manual_seed
    original(offset * 1000 + call)
    torch.manual_seed = torch.random.manual_seed = lambda seed: original(int(seed) ^ offset)
    try:
        yield
    finally:
        torch.manual_seed = torch.random.manual_seed = original


def _owners(device: str) -> list[tuple[Any, ...]]:
    """Returns the module that has each generator, and then the device if it has a number, as `cuda:1` has."""
    backend = None if device == "cpu" else getattr(torch, device.partition(":")[0], None)
    own = (backend, device) if ":" in device else (backend,)
    return [(torch,), own] if hasattr(backend, "get_rng_state") else [(torch,)]


def _torch_states(device: str) -> list[bytes]:
    with torch_compat.without_overrides():
        return [bytes(tensors.memory_of(owner.get_rng_state(*which))) for owner, *which in _owners(device)]
