"""Appending to a list stored on the module's class is forgotten."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#169253"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [{ mode = "compile.eager", torch = ">=2.4,<2.13", check = "observe", match = "observe.recorded: eager 1, compiled 0", max_elements = 1, max_error = 1.0 }]
# ///
import torch


class Recorder(torch.nn.Module):
    seen = []

    def forward(self, v):
        Recorder.seen.append(v + 1)
        return v * 2


model = Recorder()
args = (torch.ones(2),)


def observe():
    return {"recorded": len(Recorder.seen)}
