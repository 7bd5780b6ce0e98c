"""A training loop, and a backend that keeps the first call's weights for ever."""

import torch


@torch._dynamo.register_backend
def wrong(gm, _):
    frozen = []

    def run(*inputs):
        frozen[:] = frozen or [a.detach().clone() for a in inputs]
        return gm(*[a + (f - a).detach() for a, f in zip(inputs, frozen)])

    return run


model = torch.nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def loss(out):
    return out.square().mean()


def calls():
    for _ in range(3):
        yield (torch.ones(2, 4),)
        opt.step()
        opt.zero_grad()
