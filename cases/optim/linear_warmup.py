"""A linear warm-up climbs from a tenth of the rate to all of it in ten steps."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#60836"
# tags = ["optim"]
# modes = ["eager"]
# devices = ["cpu"]
# expect.output = [0.010, 0.019, 0.028, 0.037, 0.046, 0.055, 0.064, 0.073, 0.082, 0.091, 0.1, 0.1]
# ///
import torch


def model():
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.1, total_iters=10)
    rates = []
    for _ in range(12):
        rates.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    return rates
