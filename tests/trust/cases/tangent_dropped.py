"""The value is right, and its forward-mode tangent is lost."""

# /// script
# [tool.torchcase]
# script = true
# ///
import torch
import torch.autograd.forward_ad as forward_ad


def backend(gm, _):
    return lambda *a: [forward_ad.unpack_dual(o).primal.clone() for o in gm(*a)]


fast = torch.compile(lambda x: x.exp(), backend=backend)
with forward_ad.dual_level():
    print(fast(forward_ad.make_dual(torch.randn(4), torch.ones(4))).shape)
