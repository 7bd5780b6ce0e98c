"""An LSTM, which the compiler leaves to eager, followed by a projection."""

# /// script
# [tool.torchcase]
# tags = ["healthy"]
# modes = ["eager", "compile.inductor", "export.nonstrict"]
# min_graphs = 0
# skip = [{ mode = "export.*", device = "cuda", torch = "<2.10", reason = "cuDNN's LSTM does not export" }]
# known = [
#   { mode = "export.nonstrict", torch = ">=2.3,<2.6", check = "source", match = "model.rnn._flat_weights[0]: export changed it from torch.nn.parameter.Parameter to torch._subclasses.functional_tensor.FunctionalTensor in the" },
#   { mode = "export.nonstrict", torch = ">=2.6,<2.13", check = "source", match = "model.rnn._flat_weights[0]: export changed it from torch.nn.parameter.Parameter to torch._subclasses.fake_tensor.FakeTensor in the user's own module" },
# ]
# ///
import torch


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = torch.nn.LSTM(8, 16, batch_first=True)
        self.head = torch.nn.Linear(16, 3)

    def forward(self, v):
        return self.head(self.rnn(v)[0])


model = Tagger()
args = (torch.randn(2, 5, 8),)
