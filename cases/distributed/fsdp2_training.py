"""A model sharded by FSDP2 trains alike when each of its blocks is compiled."""

# /// script
# [tool.torchcase]
# tags = ["distributed"]
# ranks = 2
# modes = ["eager", "as_written"]
# min_graphs = 1
# skip = [{ torch = "<2.6", reason = "fully_shard is public from 2.6" }]
# known = [{ device = "cpu", torch = "<2.7", check = "raises", match = "record_event", raised_in = "decorate_context > foreach_all_gather: all_gather_event = all_gather_stream.record_event()" }]
# ///
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

device = torch.empty(0).device.type
dist.init_process_group("nccl" if device == "cuda" else "gloo")
mesh = init_device_mesh(device, (dist.get_world_size(),))


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)

    def forward(self, x):
        return x + self.layer(x).tanh()


model = torch.nn.Sequential(Block(), Block())
for block in model:
    block.compile(backend="aot_eager")
    fully_shard(block, mesh=mesh)
fully_shard(model, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def loss(output):
    return output.square().mean()


def calls():
    for _ in range(3):
        yield (torch.randn(4, 8),)
        optimizer.step()
        optimizer.zero_grad()


def observe():
    return {name: weight.full_tensor() for name, weight in model.named_parameters()}
