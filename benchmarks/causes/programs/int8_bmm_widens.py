"""A recommender ranks its candidates by ternary codes."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#191308"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# grad = false
# ///
import nets
import torch
import torch.nn.functional as F
from torch import nn

CATALOG, WIDTH = 20, 8
HISTORIES = [[3, 7, 1], [12, 4], [9, 15, 2, 18]]


class UserTower(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(CATALOG, WIDTH, padding_idx=0)
        self.mlp = nets.MLP([WIDTH, 12, WIDTH], activation="silu")

    def forward(self, history):
        seen = (history != 0).sum(1, keepdim=True)
        pooled = self.items(history).sum(1) / seen
        return F.normalize(self.mlp(pooled), dim=-1)


class Ranker(nn.Module):
    def __init__(self, item_vectors):
        super().__init__()
        self.user = UserTower()
        self.scorer = nets.Int8Scorer(item_vectors)

    def forward(self, history, candidates):
        scores = self.scorer(self.user(history), candidates)
        watched = (candidates.unsqueeze(2) == history.unsqueeze(1)).any(2)
        scores = scores.masked_fill(watched, -100)
        return {"scores": scores, "fresh": (~watched).sum(1)}


def build_index():
    tower = nets.MLP([5, WIDTH], activation="tanh")
    with torch.no_grad():
        return F.normalize(tower(nets.data.standardize(torch.rand(CATALOG, 5))), dim=-1)


model = Ranker(build_index()).eval()
args = (nets.data.pad_batch(HISTORIES, 4), torch.randint(1, CATALOG, (len(HISTORIES), 6)))
