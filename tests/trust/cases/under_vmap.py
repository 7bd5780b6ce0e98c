"""The compiled function is only ever called under vmap, where Dynamo captures nothing."""

# /// script
# [tool.torchcase]
# script = true
# ///
import _wrong
import torch

_wrong.outputs(lambda o: -o)
fast = torch.compile(lambda x: x.exp(), backend="wrong")
print(torch.vmap(fast)(torch.randn(3, 4)).shape)
