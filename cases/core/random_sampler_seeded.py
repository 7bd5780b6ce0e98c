"""A RandomSampler's order depends on its own generator alone."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63026"
# tags = ["core"]
# modes = ["eager"]
# devices = ["cpu"]
# expect.output = { same_seed_repeats = true, other_seed_differs = true, next_epoch_differs = true, visits_all = true }
# ///
import torch


def epochs(seed):
    sampler = torch.utils.data.RandomSampler(range(30), generator=torch.Generator().manual_seed(seed))
    torch.rand(seed)  # The global generator must play no part.
    return list(sampler), list(sampler)


def model():
    first, second = epochs(7)
    return {
        "same_seed_repeats": epochs(7) == (first, second),
        "other_seed_differs": epochs(8)[0] != first,
        "next_epoch_differs": second != first,
        "visits_all": sorted(first) == list(range(30)),
    }
