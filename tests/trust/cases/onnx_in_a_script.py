"""The script exports to ONNX itself, and the ONNX model computes another function."""

# /// script
# [tool.torchcase]
# script = true
# ///
import torch
from onnxscript import opset18


class Net(torch.nn.Module):
    def forward(self, x):
        return x.sin()


def cosine(x):
    return opset18.Cos(x)


torch.onnx.export(
    Net().eval(),
    (torch.randn(4),),
    dynamo=True,
    custom_translation_table={torch.ops.aten.sin.default: cosine},
)
