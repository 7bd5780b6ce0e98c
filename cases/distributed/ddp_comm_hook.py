"""A communication hook that sums the gradients replaces DDP's average, once in each backward pass."""

# /// script
# [tool.torchcase]
# tags = ["distributed"]
# ranks = 2
# modes = ["eager", "compile.aot_eager"]
# min_graphs = 1
# expect.observe = { buckets = 2, gradient = [[6, 6]] }
# ///
import torch
import torch.distributed as dist

dist.init_process_group("nccl" if torch.empty(0).is_cuda else "gloo")


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1, 2))

    def forward(self, x):
        return x * self.weight


model = torch.nn.parallel.DistributedDataParallel(Scale())
buckets = []


def add_up(seen, bucket):
    seen.append(bucket.index())
    return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])


model.register_comm_hook(buckets, add_up)


def loss(output):
    return output.sum()


def calls():
    for step in (1.0, 2.0):
        model.zero_grad()
        yield (torch.full((1, 2), step * (dist.get_rank() + 1)),)


def observe():
    return {"buckets": len(buckets), "gradient": model.module.weight.grad}
