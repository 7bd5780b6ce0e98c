"""Reads the arguments and the state that a call started from, so that another run can be given them."""

import math
import os
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

from torchcase.checks.compare.tree import tensors_in
from torchcase.execute.observation import Observation
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.values import Tensor
from torchcase.worker.protocol.variant import StartValue, StartValues


def start_of(call: Call) -> dict[str, Tensor | str]:
    """Returns, by path, each tensor whose values are on record and each argument that is a number."""
    numbers = {
        path: node.text
        for path, node in call.before.items()
        if path in call.inputs and node.type in ("int", "float") and math.isfinite(float(node.text[:300]))
    }
    return {**numbers, **{path: tensor for path, tensor in tensors_in(call.before) if tensor.elements}}


def unlike_paths(first: Call, second: Call) -> list[str]:
    """Returns the paths at which two runs of one call start from other values."""
    if first.before == second.before:
        return []
    ours, theirs = (
        {
            path: one if isinstance(one, str) else one.elements and one.elements.digest
            for path, one in start_of(call).items()
        }
        for call in (first, second)
    )
    return [path for path, value in ours.items() if theirs.get(path, value) != value]


class StartValueWriter:
    """Gathers `StartValues` for a further run. Their file lasts as long as they do."""

    def __init__(self) -> None:
        descriptor, file = tempfile.mkstemp(prefix="torchcase-")
        os.close(descriptor)
        self.values = StartValues(file, {})
        weakref.finalize(self.values, os.unlink, file)
        self._offsets: dict[str, int] = {}

    def add(self, key: str, run: Observation, call: Call, paths: Iterable[str] | None = None) -> None:
        """Has the call with this key start as `call` did in `run`, at these paths or at all."""
        start = start_of(call)
        for path in start if paths is None else paths:
            value = start[path]
            stored = StartValue(number=value) if isinstance(value, str) else self._store(run, value)
            self.values.calls.setdefault(key, {})[path] = stored

    def _store(self, run: Observation, tensor: Tensor) -> StartValue:
        assert tensor.elements is not None
        if tensor.elements.digest not in self._offsets:
            with Path(self.values.file).open("ab") as stream:
                self._offsets[tensor.elements.digest] = stream.tell()
                stream.write(run.array(tensor).tobytes())
        return StartValue("", tensor.elements.dtype, tensor.shape, self._offsets[tensor.elements.digest])
