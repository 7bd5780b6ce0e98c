"""A Transformer encoder and decoder accept an empty batch, forward and backward."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#62800"
# tags = ["modules"]
# # Five and three positions, each with no sequences.
# expect.output = [[[], [], [], [], []], [[], [], []]]
# ///
import torch


class Pair(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = torch.nn.TransformerEncoderLayer(4, 2, dim_feedforward=8, dropout=0.0)
        self.decoder = torch.nn.TransformerDecoderLayer(4, 2, dim_feedforward=8, dropout=0.0)

    def forward(self, source, target):
        memory = self.encoder(source)
        return memory, self.decoder(target, memory)


model = Pair()
args = (torch.ones(5, 0, 4, requires_grad=True), torch.ones(3, 0, 4, requires_grad=True))
