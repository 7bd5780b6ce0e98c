"""A graph network learns its edges, and pays for those that are not self-loops."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#182012"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# ///
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

BONDS = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (2, 5)]
ATOMS = "CCNCCO"


@dataclass
class Hyperparameters:
    hidden: int = 6
    layers: int = 1
    edge_cost: float = 0.05
    rate: float = 0.1


def adjacency(bonds, count):
    matrix = torch.zeros(count, count)
    for a, b in bonds:
        matrix[a, b] = matrix[b, a] = 1.0
    return matrix


def one_hot_atoms(atoms):
    kinds = sorted(set(atoms))
    return F.one_hot(torch.tensor([kinds.index(atom) for atom in atoms])).float()


class Structure(nn.Module):
    def __init__(self, prior):
        super().__init__()
        self.edges = nn.Parameter(prior + 0.1 * torch.rand_like(prior))
        self.slack = nn.Parameter(torch.rand_like(prior))
        self.loops = nn.Parameter(torch.ones(len(prior)))

    def cost(self):
        weights = self.slack.diagonal_scatter(self.loops)  # At fault: diagonal_scatter_zero_grad
        return weights.sum()

    def forward(self):
        weights = F.relu(self.edges + self.slack.detach()) + torch.diag(self.loops)
        return weights / weights.sum(1, keepdim=True)


class GraphConv(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.neighbours = nn.Linear(inputs, outputs, bias=False)
        self.own = nn.Linear(inputs, outputs)

    def forward(self, nodes, weights):
        return torch.tanh(weights @ self.neighbours(nodes) + self.own(nodes))


class Readout(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.value = nn.Linear(width, 1)

    def forward(self, nodes):
        return self.value(nodes.mean(0))


class Solubility(nn.Module):
    def __init__(self, prior, features, hyper):
        super().__init__()
        self.structure = Structure(prior)
        self.convs = nn.ModuleList()
        for layer in range(hyper.layers):
            self.convs.append(GraphConv(hyper.hidden if layer else features, hyper.hidden))
        self.readout = Readout(hyper.hidden)

    def forward(self, nodes, measured):
        weights = self.structure()
        for conv in self.convs:
            nodes = conv(nodes, weights)
        error = F.mse_loss(self.readout(nodes), measured)
        return error, self.structure.cost()


hyper = Hyperparameters()
atoms = one_hot_atoms(ATOMS)
model = Solubility(adjacency(BONDS, len(ATOMS)), atoms.size(1), hyper)
optimizer = torch.optim.SGD(model.parameters(), lr=hyper.rate)


def loss(output):
    error, cost = output
    return error + hyper.edge_cost * cost


def calls():
    yield atoms, torch.tensor([-0.8])
    optimizer.step()
    optimizer.zero_grad()
