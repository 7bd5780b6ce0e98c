# /// script
# [tool.torchcase]
# modes = ["export.nonstrict"]
# ///
import torch


def model(s, v):
    return torch.sparse.mm(s, v)


args = (torch.eye(2, requires_grad=True).to_sparse_csr(), torch.ones(2, 2))
