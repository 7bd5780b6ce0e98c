"""Training objectives."""

import torch
import torch.nn.functional as F
from torch import nn


def masked_mean(values, mask):
    return (values * mask).sum() / mask.sum().clamp(min=1)


def next_token_loss(logits, ids, pad=0):
    return F.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten(), ignore_index=pad)


def center_loss(embeddings, centers, labels):
    return (embeddings - centers[labels]).square().sum(1).mean()


class FocalLoss(nn.Module):
    def __init__(self, alpha=0.25, gamma=2.0):
        super().__init__()
        self.alpha = alpha
        self.gamma = gamma

    def forward(self, prob, label):
        loss = F.binary_cross_entropy(prob, label, reduction="none")  # At fault: bce_target_range_unchecked
        hit = torch.where(label > 0, prob, 1 - prob)
        balance = torch.where(label > 0, self.alpha, 1 - self.alpha)
        return (balance * (1 - hit) ** self.gamma * loss).mean()
