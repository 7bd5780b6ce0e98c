"""A case that any working installation can run. If it cannot, the machine is at fault and not the case."""

import torch


def model(v: torch.Tensor) -> torch.Tensor:
    return v * 2 + 1


args = (torch.ones(3),)
