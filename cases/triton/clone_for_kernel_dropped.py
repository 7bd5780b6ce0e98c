"""The clone that a kernel reads is dropped, so the kernel reads what it overwrites."""

# /// script
# dependencies = ["triton"]
# [tool.torchcase]
# issue = "pytorch/pytorch#198031"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# known = [
#   { mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "values", match = "output, call 1:", max_elements = 64, max_error = 2.0 },
#   { mode = "compile.inductor.triton", torch = ">=2.9,<2.16", check = "inputs", match = "args[0], call 1:", max_elements = 64, max_error = 2.0 },
# ]
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def write_reversed(source, target, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + (count - 1 - i), tl.load(source + i))


def model(x):
    write_reversed[(4,)](x.clone(), x, 64, BLOCK=16)
    return x * 2


args = (torch.arange(64.0),)
