"""A language model logs its logits by position while it trains."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#173926"
# modes = ["eager", "compile.aot_eager"]
# devices = ["cpu"]
# ///
import nets
import torch
from torch import nn

CORPUS = ["the quick brown fox", "jumps over", "the lazy dog"]
LENGTH = 8


class Objective(nn.Module):
    def __init__(self, config, smoothing=1e-4):
        super().__init__()
        self.language_model = nets.CausalLM(config)
        self.smoothing = smoothing

    def forward(self, ids):
        logits = self.language_model(ids)
        loss = nets.losses.next_token_loss(logits, ids)
        loss = loss + self.smoothing * logits.logsumexp(-1).square().mean()
        with torch.no_grad():
            accuracy = (logits[:, :-1].argmax(-1) == ids[:, 1:]).float().mean()
            by_position = logits.view(-1, logits.shape[-1])
        return {"loss": loss, "accuracy": accuracy, "logits": by_position}


tokenizer = nets.data.CharTokenizer(CORPUS)
batch = nets.data.pad_batch([tokenizer.encode(line) for line in CORPUS], LENGTH)
model = Objective(nets.TransformerConfig(vocab_size=len(tokenizer), max_length=LENGTH))
args = (batch,)


def loss(output):
    return output["loss"]
