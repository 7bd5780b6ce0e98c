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


def _on_an_image(expression, learns=False):
    inputs = f"args = (torch.rand(2, 3, 32, 32, requires_grad={learns}),)"
    return "import kornia as K\n" + _function(expression, inputs)


KORNIA = {
    "gaussian_blur": _on_an_image("K.filters.gaussian_blur2d(x, (5, 5), (1.5, 1.5))", learns=True),
    "box_blur": _on_an_image("K.filters.box_blur(x, (3, 3))"),
    "median_blur": _on_an_image("K.filters.median_blur(x, (3, 3))"),
    "sobel": _on_an_image("K.filters.sobel(x)", learns=True),
    "laplacian": _on_an_image("K.filters.laplacian(x, 3)"),
    "unsharp_mask": _on_an_image("K.filters.unsharp_mask(x, (3, 3), (1.0, 1.0))"),
    "grayscale": _on_an_image("K.color.rgb_to_grayscale(x)", learns=True),
    "hsv": _on_an_image("K.color.rgb_to_hsv(x)"),
    "lab": _on_an_image("K.color.rgb_to_lab(x)", learns=True),
    "yuv": _on_an_image("K.color.rgb_to_yuv(x)"),
    "brightness": _on_an_image("K.enhance.adjust_brightness(x, 0.2)", learns=True),
    "saturation": _on_an_image("K.enhance.adjust_saturation(x, 1.5)"),
    "normalize": _on_an_image("K.enhance.normalize_min_max(x)"),
    "resize": _on_an_image("K.geometry.resize(x, (20, 24))", learns=True),
    "flip": _on_an_image("K.geometry.hflip(x)"),
    "pyramid": _on_an_image("K.geometry.pyrdown(x)"),
    "dilation": _on_an_image("K.morphology.dilation(x, torch.ones(3, 3))"),
    "harris": _on_an_image("K.feature.harris_response(x)", learns=True),
    "ssim": _on_an_image("K.metrics.ssim(x, x * 0.9, 5)"),
    "total_variation": _on_an_image("K.losses.total_variation(x)", learns=True),
}
LARGE_MODEL = _module(
    "nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(2048, 2048), nn.LayerNorm(2048), nn.GELU())))",
    "args = (torch.randn(32, 2048),)",
)

ENCODER = _module(
    "nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, 2048, 0.0, 'gelu', batch_first=True), 8)",
    "args = (torch.randn(4, 64, 512),)",
)


def many_calls(count):
    return _module(
        "nn.Sequential(nn.Linear(4, 4), nn.Tanh())",
        f"def calls():\n    for _ in range({count}):\n        yield (torch.randn(2, 4),)",
    )


def training_script(has_dropout):
    return f"""\
from transformers import AutoModelForCausalLM

torch.manual_seed(0)
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train({has_dropout})
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
compiled = torch.compile(model)
for step in range(2):
    tokens = torch.randint(model.config.vocab_size, (2, 32))
    loss = compiled(input_ids=tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def large_output(mebibytes, factor):
    """A program whose backend, `scaled`, multiplies its output by the factor."""
    backend = f"lambda graph, _: lambda x: [graph(x)[0] * {factor}]"
    return f'torch._dynamo.register_backend({backend}, name="scaled")\n' + _function(
        "x * 1.7", f"args = (torch.randn({mebibytes * 2**18}),)"
    )


EINX = "import einx\n" + _function('einx.dot("a b, c b -> a c", x, einx.softmax("a [b]", y))', _TWO)
