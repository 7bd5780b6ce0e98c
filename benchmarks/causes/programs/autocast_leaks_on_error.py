"""A server scores text in bfloat16, and answers a request with an unknown token by an error."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#195488"
# script = true
# modes = ["eager", "as_written"]
# devices = ["cpu"]
# ///
import nets
import torch
from torch import nn

CORPUS = ["good morning", "good night"]
LENGTH = 6


class Scorer(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.language_model = nets.CausalLM(config)

    def forward(self, ids):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            logits = self.language_model(ids)
        chosen = logits.float().log_softmax(-1)[:, :-1].gather(2, ids[:, 1:, None]).squeeze(-1)
        return nets.losses.masked_mean(chosen, ids[:, 1:] > 0)


class Server:
    def __init__(self, tokenizer):
        config = nets.TransformerConfig(vocab_size=len(tokenizer), max_length=LENGTH, depth=1)
        self.score = torch.compile(Scorer(config).eval(), backend="eager")
        self.refused = 0

    def answer(self, ids):
        try:
            with torch.no_grad():
                return {"score": self.score(nets.data.pad_batch([ids], LENGTH)).item()}
        except IndexError:
            self.refused += 1
            return {"error": "unknown token"}


def main():
    tokenizer = nets.data.CharTokenizer(CORPUS)
    server = Server(tokenizer)
    requests = [tokenizer.encode("good"), [*tokenizer.encode("ni"), 99], tokenizer.encode("moon")]
    answers = [server.answer(ids) for ids in requests]
    assert server.refused == 1, answers


main()
