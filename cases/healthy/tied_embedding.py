"""A language-model head tied to its embedding."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "compile.inductor.triton", "export.nonstrict"]
# ///
import torch


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(50, 16)
        self.norm = torch.nn.LayerNorm(16)
        self.out = torch.nn.Linear(16, 50, bias=False)
        self.out.weight = self.embed.weight

    def forward(self, ids):
        return torch.nn.functional.cross_entropy(self.out(self.norm(self.embed(ids))), ids)


model = Head()
args = (torch.randint(50, (12,)),)
