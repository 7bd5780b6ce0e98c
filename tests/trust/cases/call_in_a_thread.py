"""The compiled function is called by a worker thread, as in a server."""

# /// script
# [tool.torchcase]
# script = true
# ///
from concurrent.futures import ThreadPoolExecutor

import _wrong
import torch

_wrong.outputs(lambda o: -o)
fast = torch.compile(lambda x: x.exp(), backend="wrong")
batch = torch.randn(4)
with ThreadPoolExecutor(1) as pool:
    print(pool.submit(fast, batch).result().shape)
