"""With tied weights, strict export lists the shared parameter under the other name."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#160600"
# tags = ["export"]
# modes = ["eager", "export.strict"]
# known = [
#   { mode = "export.strict", torch = ">=2.9", check = "names", match = "the state_dict lost head.weight" },
#   { mode = "export.strict", torch = ">=2.1,<2.3", check = "names", match = "the state_dict lost embed.weight" },
#   { mode = "export.strict", torch = ">=2.6,<2.9", check = "names", match = "the state_dict lost embed.weight" },
# ]
# ///
import torch


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(5, 3)
        self.head = torch.nn.Linear(3, 5, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        return self.head(self.embed(ids))


model = Tied()
args = (torch.tensor([1, 4]),)
