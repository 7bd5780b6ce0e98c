"""Compiled DDP averages each rank's gradients over three steps of SGD, with a graph for each bucket."""

# /// script
# [tool.torchcase]
# tags = ["distributed"]
# ranks = 2
# modes = ["eager", "compile.inductor"]
# min_graphs = 1
# expect.observe.weights_agree = true
# ///
import torch
import torch.distributed as dist

dist.init_process_group("nccl" if torch.empty(0).is_cuda else "gloo")


# Inside DDP, Dynamo leaves torch's own modules uncompiled.
class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(8, 512)
        # Over a MiB, so that Dynamo splits the graph at DDP's first bucket.
        self.last = torch.nn.Linear(512, 520)

    def forward(self, x):
        return self.last(self.first(x).tanh())


model = torch.nn.parallel.DistributedDataParallel(Layers(), bucket_cap_mb=1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def loss(output):
    return output.square().mean()


def calls():
    for _ in range(3):
        yield (torch.randn(4, 8),)
        optimizer.step()
        optimizer.zero_grad()


def observe():
    own = model.module.first.weight.detach()
    largest = own.clone()
    dist.all_reduce(largest, dist.ReduceOp.MAX)
    return {"weight": own, "weights_agree": torch.equal(own, largest)}
