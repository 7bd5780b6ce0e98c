"""An exception in an RPC function reaches the caller with its class and its message, and is then cleared."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63406"
# tags = ["distributed"]
# ranks = 2
# modes = ["eager"]
# devices = ["cpu"]
# expect.output = { kind = "ValueError", has_message = true, next_call = [2, 2] }
# ///
import os

import torch
from torch.distributed import rpc

MESSAGE = "the callee refuses"


def refuse():
    raise ValueError(MESSAGE)


rank = int(os.environ["RANK"])
options = rpc.TensorPipeRpcBackendOptions(num_worker_threads=2, _transports=["uv"], _channels=["basic"])
rpc.init_rpc(f"worker{rank}", rank=rank, world_size=2, rpc_backend_options=options)


def model():
    peer, seen = f"worker{1 - rank}", {}
    try:
        rpc.rpc_sync(peer, refuse)
    except Exception as error:  # noqa: BLE001 - its class is what the case is about
        seen = {"kind": type(error).__name__, "has_message": MESSAGE in str(error)}
    return {**seen, "next_call": rpc.rpc_sync(peer, torch.add, args=(torch.ones(2), 1))}
