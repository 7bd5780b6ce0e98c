"""A click model is trained on click counts, which its loss should refuse."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#193757"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# expect = { raises = "RuntimeError" }
# ///
import torch
from nets import MLP, data, losses
from torch import nn

FIELDS = {"site": 4, "device": 3, "advert": 6}
LOG = [
    {"site": 0, "device": 1, "advert": 5, "bid": 0.4, "hour": 9, "clicks": 0},
    {"site": 2, "device": 0, "advert": 1, "bid": 1.1, "hour": 13, "clicks": 1},
    {"site": 3, "device": 2, "advert": 1, "bid": 0.7, "hour": 21, "clicks": 2},
    {"site": 1, "device": 1, "advert": 3, "bid": 0.2, "hour": 2, "clicks": 0},
]


def collate(rows):
    sparse = torch.tensor([[row[name] for name in FIELDS] for row in rows])
    dense = data.standardize(torch.tensor([[row["bid"], row["hour"]] for row in rows]))
    return sparse, dense, torch.tensor([float(row["clicks"]) for row in rows])


class FactorizationMachine(nn.Module):
    def forward(self, fields):
        return 0.5 * (fields.sum(1).square() - fields.square().sum(1)).sum(1)


class DeepFM(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        sizes = torch.tensor(list(FIELDS.values()))
        self.register_buffer("offsets", sizes.cumsum(0) - sizes)
        self.embedding = nn.Embedding(int(sizes.sum()), width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.pairs = FactorizationMachine()
        self.deep = MLP([len(FIELDS) * width + 2, 8, 1])
        self.criterion = losses.FocalLoss(gamma=2.0)

    def forward(self, sparse, dense, clicks):
        fields = self.embedding(sparse + self.offsets)
        deep = self.deep(torch.cat([fields.flatten(1), dense], dim=1)).squeeze(1)
        probability = torch.sigmoid(deep + self.pairs(fields))
        return self.criterion(probability, clicks), probability.detach()


model = DeepFM()
args = collate(LOG)
