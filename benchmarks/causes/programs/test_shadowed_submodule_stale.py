"""A project's own test: an adapter is patched in between two requests (pytorch/pytorch#197859)."""

import nets
import pytest
import torch
from torch import nn


class LowRankAdapter(nn.Module):
    def __init__(self, base, rank=2, scale=0.5):
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        self.scale = scale

    def forward(self, x):
        return self.base(x) + self.scale * self.up(self.down(x))


def patch(owner, name):
    """Leaves the checkpoint's keys as they are."""
    vars(owner)[name] = LowRankAdapter(getattr(owner, name))


@pytest.fixture
def config():
    return nets.TransformerConfig(max_length=6, depth=1)


@pytest.fixture
def prompt(config):
    return torch.randint(1, config.vocab_size, (2, config.max_length))


def test_adapter_keeps_shapes(config, prompt):
    language_model = nets.CausalLM(config).eval()
    serve = torch.compile(language_model, backend="eager")
    keys = list(language_model.state_dict())
    with torch.no_grad():
        before = serve(prompt)
        patch(language_model, "head")
        after = serve(prompt)
    assert before.shape == after.shape
    assert list(language_model.state_dict()) == keys
