"""Truncating a huge float that comes from a dynamic size gives a kernel that does not compile."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#126537"
# tags = ["inductor", "triton"]
# modes = ["eager", "compile.inductor.triton"]
# devices = ["cpu"]
# compile = { fullgraph = true, dynamic = true }
# config.dynamo.capture_scalar_outputs = true
# known = [
#   { mode = "compile.inductor.triton", torch = ">=2.10,<2.13", check = "raises", match = "call 1: eager returned, compiled raised InductorError: CompilationError: at 6:27: def", says = ["xnumel, XBLOCK : tl.constexpr): (triton.language.float32, triton.language.float64)"] },
#   { mode = "compile.inductor.triton", torch = ">=2.9,<2.10", check = "raises", match = "call 1: eager returned, compiled raised BackendCompilerFailed: CompilationError: at 6:27: def", says = ["xnumel, XBLOCK : tl.constexpr): (triton.language.float32 ,triton.language.float64)"] },
# ]
# ///
import math

import torch


def model(x):
    return torch.tensor(math.trunc(math.sqrt(len(x)) ** 70), dtype=torch.float64)


args = (torch.randn(4),)
