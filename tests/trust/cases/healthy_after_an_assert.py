"""The assert is about the compiler, so it fails in eager. Every call is right."""

# /// script
# [tool.torchcase]
# script = true
# ///
import torch
from torch._dynamo.testing import CompileCounter

counter = CompileCounter()
fast = torch.compile(lambda x: x.exp(), backend=counter, dynamic=False)
fast(torch.randn(3))
assert counter.frame_count == 1
fast(torch.randn(5))
