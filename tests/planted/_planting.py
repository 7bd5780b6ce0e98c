"""Ways to make torch deliberately wrong. With PLANTED=no in the environment, every fault is left out."""

import functools
import os
import sys

import torch

PLANTED = os.environ.get("PLANTED") != "no"


def wrong_backend(tamper):
    """Registers `compile.wrong`. After the real graph, `tamper` gets its first output and its inputs."""

    def wrong(graph, examples):
        def run(*inputs):
            out, *rest = graph(*inputs)
            return (tamper(out, inputs) if PLANTED else out, *rest)

        return run

    torch._dynamo.register_backend(wrong, name="wrong")


def wrong_export(tamper):
    """`tamper` gets the module of each exported program."""
    real = torch.export.ExportedProgram.module

    def module_of(exported, *args, **kwargs):
        module = real(exported, *args, **kwargs)
        if PLANTED:
            tamper(module)
        return module

    torch.export.ExportedProgram.module = module_of


def wrong_lowering(operator):
    """Inductor itself computes `operator` a little too large."""
    if PLANTED and "torch._dynamo" in sys.modules:
        from torch._inductor import lowering

        right = lowering.lowerings[operator]
        lowering.lowerings[operator] = lambda x: lowering.mul(right(x), 1.01)


def wrong_translation(operator, onnx_operator):
    """torch.onnx.export turns `operator` into this one of ONNX."""

    def translation(x):
        from onnxscript import opset18

        return getattr(opset18, onnx_operator)(x)

    if PLANTED:
        table = {operator: translation}
        torch.onnx.export = functools.partial(torch.onnx.export, custom_translation_table=table)


def wrong_decomposition(operator, replacement):
    """run_decompositions puts `replacement` in the place of `operator`."""
    real = torch.export.ExportedProgram.run_decompositions
    if PLANTED:
        torch.export.ExportedProgram.run_decompositions = lambda self: real(self, {operator: replacement})


def wrong_before_caching():
    """A graph that Inductor has just stored gives results that are too large. The stored one is sound."""
    from torch._inductor.codecache import FxGraphCache

    real = FxGraphCache._save_graph

    def save(key, graph, *args, **kwargs):
        real(key, graph, *args, **kwargs)
        right = graph.current_callable
        graph.current_callable = lambda inputs: [out + 1 for out in right(inputs)]

    if PLANTED:
        FxGraphCache._save_graph = staticmethod(save)


def wrong_cache():
    """A graph that Inductor loads from its cache gives results that are too large."""
    from torch._inductor.output_code import CompiledFxGraph

    real = CompiledFxGraph.after_deserialization

    def after_deserialization(graph, *args, **kwargs):
        path = real(graph, *args, **kwargs)
        right = graph.current_callable
        graph.current_callable = lambda inputs: [out + 1 for out in right(inputs)]
        return path

    if PLANTED:
        CompiledFxGraph.after_deserialization = after_deserialization
