"""The LU factorisation has gradients for wide and tall matrices."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#61564"
# tags = ["operators"]
# # With no row swap, the packed factors of [[a, b, c], [d, e, f]] sum to
# # a + b + c + e + f + (d / a) * (1 - b - c), and those of [[a, b], [c, d], [e, f]] to
# # a + b + (c + e) / a + u + (f - e * b / a) / u, where u = d - c * b / a. These are their derivatives.
# expect.observe.wide = [[1.25, 0.5, 0.5], [-0.5, 1.0, 1.0]]
# expect.observe.tall = [[1.0625, 0.375], [-0.125, 0.75], [0.0, 0.5]]
# ///
import torch


def model(wide, tall):
    return torch.linalg.lu_factor(wide)[0], torch.linalg.lu_factor(tall)[0]


args = (
    torch.tensor([[4.0, 1.0, 2.0], [2.0, 3.0, 5.0]], requires_grad=True),
    torch.tensor([[4.0, 2.0], [2.0, 3.0], [2.0, 2.0]], requires_grad=True),
)


def observe():
    wide, tall = torch.autograd.grad(sum(packed.sum() for packed in model(*args)), args)
    return {"wide": wide, "tall": tall}
