"""Writes case files for healthy programs that come from torch, transformers and timm. Runs beside that torch."""

import importlib.util
import random
import sys
import textwrap
from pathlib import Path

import torch

FOLDER, SEED, SOURCES = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
OPERATORS, MODULES = 130, 40
# Several dtypes, because half precision is where a comparison most easily goes wrong.
DTYPES = (torch.float32, torch.float32, torch.bfloat16, torch.float16)

_TEXT = 'kwargs = {"input_ids": torch.randint(100, (2, 12))}'
_IMAGE = "args = (torch.randn(4, 3, 32, 32),)"
_SMALL = "hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64"
ARCHITECTURES = {
    "transformers": {
        "bert": (f"BertModel(BertConfig(vocab_size=100, {_SMALL}))", _TEXT),
        "gpt2": ("GPT2LMHeadModel(GPT2Config(vocab_size=100, n_embd=32, n_layer=2, n_head=2, use_cache=False))", _TEXT),
        "llama_bfloat16": (f"LlamaForCausalLM(LlamaConfig(vocab_size=100, use_cache=False, {_SMALL})).bfloat16()", _TEXT),
        "t5_encoder": ("T5EncoderModel(T5Config(vocab_size=100, d_model=32, d_ff=64, num_layers=2, num_heads=2))", _TEXT),
        "vit": (f"ViTModel(ViTConfig(image_size=32, patch_size=8, {_SMALL}))", _IMAGE),
        "resnet": ("ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]))", _IMAGE),
    },
    "timm": {
        "resnet10t": ('create_model("resnet10t", num_classes=10, drop_rate=0.1)', _IMAGE),
        "efficientnet": ('create_model("test_efficientnet", num_classes=10, drop_path_rate=0.1)', _IMAGE),
        "convnext": ('create_model("test_convnext", num_classes=10)', _IMAGE),
    },
}  # fmt: skip


def write(folder, name, body, modes=("compile.inductor", "export.nonstrict")):
    header = f'# /// script\n# [tool.torchcase]\n# modes = {list(modes)}\n# devices = ["cpu"]\n# timeout = 900\n# ///\n'
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.py").write_text(f"{header}import torch\n{textwrap.dedent(body)}")


def exportdb(folder):
    from torch._export.db.case import SupportLevel
    from torch._export.db.examples import filter_examples_by_support_level

    for name in filter_examples_by_support_level(SupportLevel.SUPPORTED):
        body = f"""
            from copy import deepcopy

            from torch._export.db.examples import all_examples

            example = all_examples()[{name!r}]
            model, args, kwargs = deepcopy((example.model, example.example_args, example.example_kwargs))
            dynamic_shapes = example.dynamic_shapes
        """
        write(folder, name, body, ("compile.inductor", "export.strict", "export.nonstrict"))


def opinfo(folder):
    from torch.testing._internal.common_methods_invocations import op_db

    chooser, written = random.Random(SEED), 0
    for op in chooser.sample(op_db, len(op_db)):
        dtype = chooser.choice(DTYPES)
        function = torch
        for part in op.name.split("."):
            function = getattr(function, part, None)
        if not callable(function) or dtype not in op.supported_dtypes("cpu"):
            continue
        with_grad = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        samples = list(op.sample_inputs("cpu", dtype, requires_grad=with_grad))
        if samples:
            sample = chooser.choice(samples)
            name = f"{op.name}_{op.variant_test_name}_{str(dtype)[6:]}".replace(".", "_").strip("_")
            body = f"\n\ndef model(*args, **kwargs):\n    return torch.{op.name}(*args, **kwargs)\n"
            written += _with_data(folder, name, body, function, (sample.input, *sample.args), sample.kwargs)
        if written == OPERATORS:
            return


def modules(folder):
    from torch.testing._internal.common_modules import module_db

    chooser, written = random.Random(SEED), 0
    for info in chooser.sample(module_db, len(module_db)):
        dtype = chooser.choice([dtype for dtype in DTYPES if dtype in info.dtypes])
        samples = info.module_inputs_func(info, device="cpu", dtype=dtype, requires_grad=True, training=True)
        sample = chooser.choice([sample for sample in samples if sample.forward_input])
        module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs).to(dtype)
        name, call = f"{info.formatted_name}_{str(dtype)[6:]}", sample.forward_input
        written += _with_data(folder, name, "model = saved\n", module, call.args, call.kwargs)
        if written == MODULES:
            return


def architectures(folder):
    for library, models in ARCHITECTURES.items():
        for name, (build, inputs) in models.items() if importlib.util.find_spec(library) else ():
            names = sorted({word.rpartition(" ")[2] for word in build.split("(")[:2] if word.isidentifier()})
            write(
                folder,
                f"{library}_{name}",
                f"from {library} import {', '.join(names)}\n\nmodel = {build}\n{inputs}\n",
            )


def _with_data(folder, name, body, program, args, kwargs):
    """Stores the sample beside its case. One that cannot be stored, or fails in plain eager, is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}.pt"
    try:
        torch.save((program if isinstance(program, torch.nn.Module) else None, args, kwargs), file)
        saved, args, kwargs = torch.load(file, weights_only=False)
        outputs = torch.utils._pytree.tree_leaves((program if saved is None else saved)(*args, **kwargs))
        sums = [out.abs().sum() for out in outputs if isinstance(out, torch.Tensor) and out.requires_grad]
        if sums:
            sum(sums).backward()
    except Exception:  # noqa: BLE001 - any operator's own refusal
        file.unlink(missing_ok=True)
        return False
    write(
        folder,
        name,
        f'\nsaved, args, kwargs = torch.load("{folder.name}/{file.name}", weights_only=False)\n{body}',
    )
    return True


if __name__ == "__main__":
    for source in SOURCES:
        torch.manual_seed(SEED)
        globals()[source](FOLDER / source)
