"""A constant warm-up holds a tenth of the rate for five steps."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#60836"
# tags = ["optim"]
# modes = ["eager"]
# devices = ["cpu"]
# expect.output = [0.01, 0.01, 0.01, 0.01, 0.01, 0.1, 0.1]
# ///
import torch


def model():
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
    schedule = torch.optim.lr_scheduler.ConstantLR(optimizer, factor=0.1, total_iters=5)
    rates = []
    for _ in range(7):
        rates.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    return rates
