"""An error raised inside an autocast block leaves autocast switched on for the caller."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#195488"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# expect = { raises = "IndexError" }
# ///
import torch


def model(table, ids):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return torch.nn.functional.embedding(ids, table)


args = (torch.ones(3, 2), torch.tensor([8]))
