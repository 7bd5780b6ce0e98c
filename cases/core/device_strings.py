"""Valid device strings parse to their type and index, and malformed ones are refused."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#63203"
# tags = ["core"]
# modes = ["eager"]
# devices = ["cpu"]
# expect.outputs = [
#     ["cpu", "None"], ["cpu", 0], ["cuda", "None"], ["cuda", 1], ["cuda", 90],
#     "refused", "refused", "refused", "refused", "refused", "refused", "refused", "refused",
# ]
# ///
import torch


def model(text):
    try:
        device = torch.device(text)
    except RuntimeError:
        return "refused"
    return device.type, device.index


VALID = ["cpu", "cpu:0", "cuda", "cuda:1", "cuda:90"]
INVALID = ["", "cuda:", "cuda:-1", "cuda:01", "cuda:2 ", "cuda: 2", "cuda:2.5", "cuda:2:3"]
calls = [(text,) for text in VALID + INVALID]
