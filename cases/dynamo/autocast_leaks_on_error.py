"""An error raised inside an autocast block leaves autocast switched on for the caller."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#195488"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# devices = ["cpu"]
# expect = { raises = "IndexError" }
# known = [
#   { mode = "compile.eager", torch = ">=2.13", check = "globals", match = "autocast nesting, call 1: eager leaves it 0, compiled leaves it 1" },
#   { mode = "compile.eager", torch = ">=2.1,<2.13", check = "globals", match = "autocast, call 1: eager leaves it off, compiled leaves it cpu torch.bfloat16" },
# ]
# ///
import torch


def model(table, ids):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return torch.nn.functional.embedding(ids, table)


args = (torch.ones(3, 2), torch.tensor([8]))
