"""Runs the backward pass after one call of a program, and gathers the gradients that it gives.

A case's own `loss` adds to each `.grad`, as in plain PyTorch, so that a loop trains. The default loss is no
part of the program, and leaves every `.grad` as it was.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .. import torch_compat
from ..protocol.values import UNNAMED
from . import tensors
from .default_loss import weighted_sum
from .snapshot import find_tensors

Found = dict[str, "torch.Tensor | None"]


class Backward:
    """Runs the backward pass after each call, without the outputs that are `left_out`."""

    def __init__(self, left_out: Sequence[str] = (), keeps_graph: bool = False) -> None:
        self._keeps_graph = keeps_graph
        self._left_out = left_out
        # A name is given once, since training then changes the numbers that it is made from.
        self._unnamed: dict[int, tuple[str, torch.Tensor]] = {}

    def gradients(
        self,
        output: Any,
        loss: Callable[[Any], Any] | None,
        sources: dict[str, torch.Tensor],
        history: set[Any],
    ) -> Found | None:
        """Returns this call's gradient of each tensor that requires one, or None if no output does.

        `history` is from `history_of`, before the call.
        """
        outputs = find_tensors({"output": output})
        total = _declared(loss(output)) if loss else _weighted_sum(outputs)
        if total is not None and self._left_out:
            total = _weighted_sum({path: one for path, one in outputs.items() if path not in self._left_out})
        if total is None:
            return None
        wanted = {id(tensor): tensor for tensor in sources.values() if tensor.requires_grad}
        unnamed = [(self._name(leaf), leaf) for leaf in _leaves(total, history) if id(leaf) not in wanted]
        every = {**wanted, **{id(leaf): leaf for _, leaf in unnamed}}
        arrived = (
            _gradients_keeping_graph(total, every)
            if self._keeps_graph
            else _differentiate(total, every, bool(loss))
        )
        found = {path: arrived.get(id(tensor)) for path, tensor in sources.items() if id(tensor) in wanted}
        # Two that look alike cannot be told apart in another process, but their sum can be compared.
        for name, leaf in sorted(unnamed, key=lambda pair: pair[0]):
            found[name] = _sum(found.get(name), arrived.get(id(leaf)))
        return {**found, **{path: tensor.grad for path, tensor in outputs.items() if tensor.retains_grad}}

    def _name(self, leaf: torch.Tensor) -> str:
        if id(leaf) not in self._unnamed:
            with torch_compat.without_overrides():
                mark = hashlib.sha256(tensors.contents(leaf)).hexdigest()[:6]
            shape = "x".join(map(str, leaf.shape)) or "scalar"
            self._unnamed[id(leaf)] = f"{UNNAMED}{shape} {mark}>", leaf
        return self._unnamed[id(leaf)][0]


def history_of(sources: dict[str, torch.Tensor]) -> set[Any]:
    """Returns the autograd nodes at which the call's graph begins.

    A leaf further back would only repeat a source's own gradient.
    """
    with torch_compat.without_overrides():
        learning = [tensor for tensor in sources.values() if tensor.requires_grad]
        bases = [base for tensor in learning if (base := torch_compat.base_of(tensor)) is not None]
        return {tensor.grad_fn for tensor in (*learning, *bases)}


def graph_was_spent(error: BaseException) -> bool:
    """Says if the error says that the graph was freed already, by the program or an earlier call's pass."""
    return isinstance(error, RuntimeError) and "backward through the graph a second time" in str(error)


def _gradients_keeping_graph(
    total: torch.Tensor, wanted: dict[int, torch.Tensor]
) -> dict[int, torch.Tensor | None]:
    """Differentiates for a script, which may go on to differentiate the same graph itself."""
    if not wanted:
        return {}
    return dict(
        zip(wanted, torch.autograd.grad(total, [*wanted.values()], retain_graph=True, allow_unused=True))
    )


def _differentiate(
    total: torch.Tensor, wanted: dict[int, torch.Tensor], accumulates: bool
) -> dict[int, torch.Tensor | None]:
    set_aside = {} if accumulates else {key: one.grad for key, one in wanted.items() if one.is_leaf}
    arrived: dict[int, torch.Tensor | None] = {}
    hooks = [
        tensor.register_hook(functools.partial(_remember, arrived, key))
        for key, tensor in wanted.items()
        if key not in set_aside
    ]
    try:
        for key in set_aside:
            wanted[key].grad = None
        total.backward()
        return {**arrived, **{key: wanted[key].grad for key in set_aside}}
    finally:
        for key, grad in set_aside.items():
            wanted[key].grad = grad
        for hook in hooks:
            hook.remove()


def _remember(arrived: dict[int, torch.Tensor | None], key: int, grad: torch.Tensor | None) -> None:
    # Under reentrant checkpoints, one backward pass reaches a tensor several times.
    arrived[key] = _sum(arrived.get(key), None if grad is None else grad.detach().clone())


def _sum(first: torch.Tensor | None, second: torch.Tensor | None) -> torch.Tensor | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _leaves(total: torch.Tensor, history: set[Any]) -> Iterator[torch.Tensor]:
    pending, seen = [total.grad_fn], {None, *history}
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            if type(node).__name__ == "AccumulateGrad":
                yield node.variable


def _declared(loss: Any) -> torch.Tensor | None:
    if loss is None or (isinstance(loss, torch.Tensor) and loss.numel() == 1 and not loss.is_complex()):
        return loss
    total = _weighted_sum(find_tensors({"output": loss}))
    if total is None:
        raise ValueError("loss(output) returned nothing that requires grad")
    return total


def _weighted_sum(outputs: dict[str, torch.Tensor]) -> torch.Tensor | None:
    return weighted_sum(outputs, torch_compat.without_overrides)
