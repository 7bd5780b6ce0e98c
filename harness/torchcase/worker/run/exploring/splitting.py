"""Splits each graph that Dynamo captures into pieces, and lets only some of them reach the backend."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import torch_compat
from ...protocol.calls import Call
from ...protocol.exploring import RangeRecord, Transformation
from ...protocol.variant import OperatorRange
from ...record.recorder import Recorder
from . import operators

_MAX_PASSES = 50
Function = Callable[..., Any]


class GraphSplitter:
    """Stands between Dynamo and the backend, and hands on only the operators in an `OperatorRange`."""

    def __init__(self, wanted: OperatorRange, recorder: Recorder) -> None:
        self.record = RangeRecord()
        self._range = wanted
        self._recorder = recorder
        # Dynamo captures a piece again, to give it guards and example values of its own.
        self._is_in_piece = False
        torch_compat.hook_backends(route=self._route)
        torch_compat.steer_bisector(self._is_skipped)

    def _route(self, graph: Any, backend: Any) -> Any:
        if self._is_in_piece:
            return backend

        def in_pieces(graph: Any, examples: Sequence[Any]) -> Function:
            return self._in_pieces(graph, backend)

        return in_pieces

    def _is_skipped(self, kind: str, name: str) -> bool:
        found = Transformation(kind, name)
        if found not in self.record.transformations:
            self.record.transformations.append(found)
        return found.key in self._range.skipped

    def _in_pieces(self, graph: Any, backend: Any) -> Function:
        nodes, wanted = list(graph.graph.nodes), self._range
        numbers = dict(zip(filter(operators.is_operator, nodes), itertools.count(len(self.record.operators))))
        owner = operators.running_module()
        self.record.operators += [operators.described(node, owner) for node in numbers]
        is_dynamic = any(isinstance(torch_compat.example_of(node), torch.SymInt) for node in nodes)

        def is_chosen(node: Any) -> bool:
            return (
                node in numbers
                and wanted.start <= numbers[node] < wanted.stop
                and numbers[node] not in wanted.spared
            )

        outer = torch.fx.Graph()
        made = {node: outer.node_copy(node) for node in nodes if node.op in ("placeholder", "get_attr")}
        for chosen, run in itertools.groupby([node for node in nodes if node not in made], is_chosen):
            if not chosen:
                for node in run:
                    made[node] = outer.node_copy(node, made.__getitem__)
                continue
            piece = _Piece(graph, list(run))
            call = piece.module if wanted.is_dry else self._compiled(piece.module, backend, is_dynamic)
            call = self._observed(call, piece, numbers) if wanted.observes else call
            results = outer.call_function(self._entered(call), tuple(made[node] for node in piece.inputs))
            made.update({node: torch.fx.Proxy(results)[n].node for n, node in enumerate(piece.outputs)})
        forward: Function = torch.fx.GraphModule(graph, outer).forward
        return forward

    def _entered(self, call: Function) -> Function:
        def piece(*inputs: Any) -> Any:
            self._is_in_piece = True
            try:
                with torch_compat.capturing_everything():
                    return call(*inputs)
            finally:
                self._is_in_piece = False

        return piece

    def _compiled(self, module: Any, backend: Any, is_dynamic: bool) -> Function:
        def as_asked(graph: Any, examples: Sequence[Any]) -> Any:
            return backend(graph, examples)

        def exported(*inputs: Any) -> Any:
            names = {"torch": torch, "model": module, "module": module}
            names.update(args=inputs, kwargs={}, dynamic_shapes=None)
            for step in self._range.steps:
                if step.applies_to(torch_compat.RELEASE):
                    exec(step.source, names)
            return names["program"](*inputs)

        # Dynamo skips a graph's own `forward`, and keeps what it compiles with the code that it entered by.
        entry = eval("lambda *inputs: forward(*inputs)", {"forward": module.forward})
        torch_compat.allow_dynamos_own(module.graph)
        # After a graph break the piece would run in eager, and seem to be free of the fault.
        compiled = torch.compile(entry, backend=as_asked, dynamic=is_dynamic, fullgraph=True)
        return exported if self._range.steps else compiled

    def _observed(self, call: Function, piece: _Piece, numbers: dict[Any, int]) -> Function:
        """Records what leaves the piece anyway. A further output could change what is fused."""
        writers = {target: node for node in piece.nodes for target in operators.written_by(node)}
        readers = {given: node for node in piece.nodes for given in node.all_input_nodes}

        def observed(*inputs: Any) -> Any:
            results = call(*inputs)
            if len(self.record.passes) >= _MAX_PASSES:
                return results
            values = {
                f"{numbers[writers.get(node, node)]} result {n}": value
                for n, (node, value) in enumerate(zip(piece.outputs, results))
            }
            gradients: dict[str, Any] = {}
            for n, (node, value) in enumerate(zip(piece.inputs, inputs)):
                values[f"{numbers[writers.get(node, piece.nodes[-1])]} input {n}"] = value
                if isinstance(value, torch.Tensor) and value.requires_grad:
                    key = f"{numbers[readers[node]]} gradient {n}"
                    # The backward pass may start inside a compiled function.
                    note = torch.compiler.disable(self._note_gradient)
                    value.register_hook(functools.partial(note, gradients, key))
            self.record.passes.append(Call({}, {}, self._recorder.snapshot(values), gradients))
            return results

        return observed

    def _note_gradient(self, gradients: dict[str, Any], key: str, gradient: Any) -> None:
        # A weight's hook fires again in each later backward pass.
        if not any(noted.startswith(f"{key} ") for noted in gradients):
            gradients.update(self._recorder.snapshot({f"{key} after {len(self.record.passes)}": gradient}))


class _Piece:
    """Consecutive operators of a graph, as a module of their own."""

    def __init__(self, graph: Any, nodes: list[Any]) -> None:
        inside = set(nodes)
        given = dict.fromkeys(one for node in nodes for one in node.all_input_nodes if one not in inside)
        self.nodes = nodes
        # A subgraph, as of torch.cond, cannot be passed as an argument.
        self.inputs = [node for node in given if node.op != "get_attr"]
        self.outputs = [node for node in nodes if not inside.issuperset(node.users)]
        own = torch.fx.Graph()
        made = {node: own.placeholder(node.name) for node in self.inputs}
        for node in (*(node for node in given if node not in made), *nodes):
            made[node] = own.node_copy(node, made.__getitem__)
        own.output(tuple(made[node] for node in self.outputs))
        self.module = torch.fx.GraphModule(graph, own)
