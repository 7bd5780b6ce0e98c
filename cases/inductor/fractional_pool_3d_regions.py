"""FractionalMaxPool3d takes its maxima from other regions than eager does, given the same random samples."""

# /// script
# [tool.torchcase]
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# known = [{ mode = "compile.inductor", torch = ">=2.9", check = "values", match = "output, call 1:", max_elements = 84, max_error = 2.0 }]
# ///
import torch

model = torch.nn.FractionalMaxPool3d(2, output_size=4, _random_samples=torch.rand(1, 1, 3))
args = (torch.randn(1, 1, 7, 7, 7),)
