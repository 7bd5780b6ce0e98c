"""Ways to make torch deliberately wrong. With PLANTED=no in the environment, every fault is left out."""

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
    if PLANTED and "torch._inductor.lowering" in sys.modules:
        from torch._inductor import lowering

        right = lowering.lowerings[operator]
        lowering.lowerings[operator] = lambda x: lowering.mul(right(x), 1.01)
