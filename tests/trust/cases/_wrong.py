"""Deliberately wrong backends, all registered as `wrong`."""

import torch
from functorch.compile import make_boxed_func
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd


def outputs(change):
    """Applies `change` to each floating output of the graph."""

    def backend(gm, _):
        return lambda *a: [change(o) if torch.is_tensor(o) and o.is_floating_point() else o for o in gm(*a)]

    register_backend(backend, name="wrong")


def swap(old, new):
    """Replaces each call of `old` in the graph by `new`."""

    def backend(gm, _):
        for node in gm.graph.nodes:
            if node.target is old or node.target == old:
                node.target = new
        gm.recompile()
        return gm

    register_backend(backend, name="wrong")


def gradients(change):
    """Applies `change` to each output of the backward graph."""

    def bw(gm, _):
        return make_boxed_func(lambda *a: [o if o is None else change(o) for o in gm(*a)])

    register_backend(
        aot_autograd(fw_compiler=lambda gm, _: make_boxed_func(gm), bw_compiler=bw), name="wrong"
    )
