"""A named tuple that a kernel takes as a constexpr is undefined in the generated code."""

# /// script
# dependencies = ["triton"]
# [tool.torchcase]
# issue = "pytorch/pytorch#192288"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# compile.fullgraph = true
# known = [
#   { mode = "compile.inductor.triton", torch = ">=2.10,<2.16", check = "raises", match = "call 1: eager returned, compiled raised InductorError: NameError: name 'Strides' is not defined", raised_in = "load_by_key_path > _reload_python_module: exec(code, mod.__dict__, mod.__dict__)" },
#   { mode = "compile.inductor.triton", torch = ">=2.9,<2.10", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: Unexpected argument type for a Triton kernel: NamedTupleVariable(length=2).", raised_in = "model: first_row[(1,)](table, row, STRIDES=Strides(*table.stride()), BLOCK=16)" },
# ]
# ///
from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Strides(NamedTuple):
    row: int
    column: int


@triton.jit
def first_row(source, target, STRIDES: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + i * STRIDES.column))


def model(table):
    row = table.new_empty(16)
    first_row[(1,)](table, row, STRIDES=Strides(*table.stride()), BLOCK=16)
    return row


args = (torch.randn(2, 16),)
