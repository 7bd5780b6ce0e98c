"""The programs that are timed: each is the body of a case."""

_X = "args = (torch.randn(8, 16),)"
_LEARNABLE = "args = (torch.randn(8, 16, requires_grad=True),)"
_TWO = "args = (torch.randn(8, 16), torch.randn(8, 16))"


def _function(expression, inputs=_X):
    parameters = "x, y" if inputs == _TWO else "x"
    return f"def model({parameters}):\n    return {expression}\n\n{inputs}\n"


def _module(expression, inputs=_X):
    return f"nn = torch.nn\nmodel = {expression}\n{inputs}\n"


PROGRAMS = {
    "pointwise": _function("(x * 2 + 1).relu()"),
    "trigonometry": _function("x.sin() * x.cos()", _LEARNABLE),
    "sum": _function("x.sum(dim=1)"),
    "softmax": _function("x.softmax(-1)", _LEARNABLE),
    "matmul": _function("x @ y.t()", _TWO),
    "where": _function("torch.where(x > y, x, y * 3)", _TWO),
    "cat": _function("torch.cat([x + 1, y - 1])", _TWO),
    "cumsum": _function("x.cumsum(1)"),
    "argmax": _function("x.argmax(1)"),
    "views": _function("x.t().reshape(4, 32)[1:] * 2"),
    "pad": _function("torch.nn.functional.pad(x, (1, 2))"),
    "clamp": _function("x.clamp(-1, 1).abs()", _LEARNABLE),
    "variance": _function("x.var(0)"),
    "gather": _function("x.gather(1, y.argsort(1))", _TWO),
    "logsumexp": _function("x.logsumexp(1)", _LEARNABLE),
    "linear": _module("nn.Linear(16, 4)"),
    "perceptron": _module("nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4))"),
    "layer_norm": _module("nn.LayerNorm(16)"),
    "embedding": _module("nn.Embedding(10, 4)", "args = (torch.randint(10, (6,)),)"),
    "convolution": _module(
        "nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU())", "args = (torch.randn(1, 2, 8, 8),)"
    ),
}
