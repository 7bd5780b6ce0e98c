"""Adam magnifies the rounding noise in a bias whose true gradient is zero."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.aot_eager"]
# ///
import torch

net = torch.nn.Sequential(
    torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(), torch.nn.Linear(8, 1)
)
opt = torch.optim.Adam(net.parameters(), lr=0.01)


def model(x, y):
    opt.zero_grad()
    out = torch.nn.functional.mse_loss(net(x), y)
    out.backward()
    opt.step()
    return out.detach()


calls = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range(4)]
