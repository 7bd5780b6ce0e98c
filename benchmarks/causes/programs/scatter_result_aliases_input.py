"""A contrastive learner adds each batch's keys to its queue of negatives."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#195451"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# grad = false
# ///
import copy
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import nn

options = SimpleNamespace(
    genes=10,
    hidden=12,
    embedding=4,
    batch=3,
    queue=9,
    temperature=0.2,
    dropout=0.2,
)


class CellEncoder(nn.Module):
    def __init__(self, genes, hidden):
        super().__init__()
        self.input = nn.Linear(genes, hidden)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, counts):
        depth = counts.sum(1, keepdim=True).clamp(min=1)
        expression = torch.log1p(100 * counts / depth)
        return F.relu(self.norm(self.input(expression)))


class Projector(nn.Module):
    def __init__(self, hidden, embedding):
        super().__init__()
        self.linear = nn.Linear(hidden, embedding, bias=False)

    def forward(self, features):
        return F.normalize(self.linear(features), dim=1)


def enqueue(queue, keys, start):
    stop = start + keys.size(0)
    updated = queue.slice_scatter(
        keys, dim=0, start=start, end=stop
    )  # At fault: scatter_result_aliases_input
    queue.copy_(updated)  # At fault: scatter_result_aliases_input
    return updated


def info_nce(queries, keys, negatives, temperature):
    positive = (queries * keys).sum(1, keepdim=True)
    logits = torch.cat([positive, queries @ negatives.T], dim=1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()


class MomentumContrast(nn.Module):
    def __init__(self, options):
        super().__init__()
        self.student = nn.Sequential(
            CellEncoder(options.genes, options.hidden),
            Projector(options.hidden, options.embedding),
        )
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.temperature = options.temperature

    def forward(self, views, queue, start):
        queries = self.student(views[0])
        keys = self.teacher(views[1])
        negatives = enqueue(queue, keys, start)
        loss = info_nce(queries, keys, negatives, self.temperature)
        return loss, negatives


class Cells:
    def __init__(self, count, genes):
        rates = 8 * torch.rand(count, genes)
        self.counts = torch.poisson(rates)

    def view(self, rows):
        counts = self.counts[rows]
        kept = torch.rand_like(counts) > options.dropout
        return counts * kept

    def pair(self, size):
        rows = torch.randperm(len(self.counts))[:size]
        return self.view(rows), self.view(rows)


def empty_queue():
    return F.normalize(torch.randn(options.queue, options.embedding), dim=1)


cells = Cells(16, options.genes)
model = MomentumContrast(options).eval()
args = (cells.pair(options.batch), empty_queue(), options.batch)
