"""isin against a fixed set inside a module compiles again for every input length."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#142507"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# max_graphs = 3
# known = [
#   { mode = "compile.inductor", torch = ">=2.4,<2.6", check = "graphs", match = "max_graphs is 3, but", max_elements = 3 },
#   { mode = "compile.inductor", torch = ">=2.1,<2.3", check = "raises", match = "call 2: eager returned, compiled raised TorchRuntimeError: Failed running call_function <built-in method isin of type object at", says = [">(*(FakeTensor(..., size=", "), dtype=torch.int64), FakeTensor(..., size=(5,), dtype=torch.int64)), **{}): Cannot call sizes() on tensor with"], raised_in = "forward: return torch.isin(ids, STOP_IDS)", max_elements = 5 },
# ]
# ///
import torch

STOP_IDS = torch.tensor([1, 3, 5, 7, 9])


class IsStop(torch.nn.Module):
    def forward(self, ids):
        return torch.isin(ids, STOP_IDS)


model = IsStop()
calls = [(torch.arange(n),) for n in range(2, 8)]
