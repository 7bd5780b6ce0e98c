"""The singular values of an infinite matrix raise, where eager returns."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#190283"
# modes = ["eager", "compile.inductor"]
# devices = ["cpu"]
# ignore = [{ check = "unchecked", reason = "NaN is the right result" }]
# known = [{ mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager returned, compiled raised _LinAlgError: linalg.svd: The algorithm failed to converge because the input matrix is", says = ["ill-conditioned or has too many repeated singular values (error code: 4)"], raised_in = "model: def model(x)" }]
# ///
import torch


def model(x):
    return torch.linalg.svdvals(x)


args = (torch.full((5, 5), -torch.inf),)
