"""A character-level language model is exported to score sentences."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#160600"
# modes = ["eager", "export.strict"]
# devices = ["cpu"]
# ///
import torch
from nets import CausalLM, TransformerConfig, losses
from nets.data import CharTokenizer, pad_batch
from torch import nn

CORPUS = ["the cat sat", "a hat on a mat", "that is that"]


class SentenceScorer(nn.Module):
    def __init__(self, lm, temperature=0.8):
        super().__init__()
        self.lm = lm
        self.temperature = temperature

    def forward(self, ids):
        logits = self.lm(ids[:, :-1]) / self.temperature
        targets = ids[:, 1:]
        chosen = logits.log_softmax(-1).gather(-1, targets.unsqueeze(-1)).squeeze(-1)
        mask = targets != CharTokenizer.PAD
        return (chosen * mask).sum(1), torch.exp(-losses.masked_mean(chosen, mask))


def warm_up(lm, ids, steps=2):
    optimizer = torch.optim.AdamW(lm.parameters(), lr=1e-2)
    for _ in range(steps):
        losses.next_token_loss(lm(ids), ids).backward()
        optimizer.step()
        optimizer.zero_grad()
    return lm


tokenizer = CharTokenizer(CORPUS)
config = TransformerConfig(vocab_size=len(tokenizer), max_length=12, tie_embeddings=True)
batch = pad_batch([tokenizer.encode(line) for line in CORPUS], config.max_length)
model = SentenceScorer(warm_up(CausalLM(config), batch)).eval()
args = (batch,)
