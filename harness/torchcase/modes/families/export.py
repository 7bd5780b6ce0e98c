"""Defines the modes `export.*`: torch.export, strict or not, with each use, and Dynamo's own export."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torchcase.modes.mode import INDUCTOR_RANDOM, Family, Mode, RandomSource
from torchcase.worker.protocol.recipe import Need, Recipe, Step

SIDE_EFFECTS = "Python side effects run while export traces, or not at all"
_UNPROMISED = {"stdout": SIDE_EFFECTS, "observe": SIDE_EFFECTS}
_NO_MODULES = {"ties": "this mode's result does not keep the source's modules"}


@dataclass(frozen=True)
class PostExport:
    """What is done with the exported program, to get something to call."""

    suffix: str
    stage: str
    steps: tuple[Step, ...]
    needs: tuple[Need, ...] = ()
    # It runs outside torch: there is no backward pass, and no module to look into.
    leaves_torch: bool = False
    checks_left_out: Mapping[str, str] = field(default_factory=dict)
    draws: RandomSource | None = None
    uses_inductor: bool = False
    is_stateless: bool = False
    seconds: float = 0.2


PLAIN = PostExport("", "export", (Step("export", "program = exported.module()"),))
UNFLATTEN = PostExport(
    ".unflatten",
    "unflatten",
    (
        Step("unflatten", "from torch._export.unflatten import unflatten", before=(2, 3)),
        Step("unflatten", "program = unflatten(exported)", before=(2, 3)),
        Step("unflatten", "program = torch.export.unflatten(exported)", since=(2, 3)),
    ),
    needs=(Need("unflatten export needs torch 2.2 or later", since=(2, 2)),),
)
SAVELOAD = PostExport(
    ".saveload",
    "load",
    (
        Step("save", "import io\nfile = io.BytesIO()\ntorch.export.save(exported, file)"),
        Step("load", "file.seek(0)\nprogram = torch.export.load(file).module()"),
    ),
)
DECOMPOSED = PostExport(
    ".decomposed",
    "decompositions",
    (Step("decompositions", "program = exported.run_decompositions().module()"),),
    needs=(Need("run_decompositions needs torch 2.2 or later", since=(2, 2)),),
    seconds=0.5,
)

_PACKAGE = """\
import tempfile
import torch._inductor
folder = tempfile.TemporaryDirectory()
package = torch._inductor.aoti_compile_and_package(exported, package_path=f"{folder.name}/model.pt2")"""
AOTI = PostExport(
    ".aoti",
    "aoti",
    (
        Step("aoti", _PACKAGE),
        Step("load", "program = torch._inductor.aoti_load_package(package)\nfolder.cleanup()"),
    ),
    needs=(
        Need("aoti export needs torch 2.6 or later", since=(2, 6)),
        Need(
            "aoti export for CUDA needs the CUDA toolkit. Install it, or set CUDA_HOME",
            importable="torch.utils.cpp_extension:CUDA_HOME",
            device="cuda",
        ),
    ),
    leaves_torch=True,
    checks_left_out={
        **dict.fromkeys(("autograd", "gradients"), "AOTInductor compiles for inference"),
        "state": "a loaded package does not show its weights",
    },
    draws=INDUCTOR_RANDOM,
    uses_inductor=True,
    seconds=10,
)

_RUN_ONNX = """\
from torch.fx._pytree import tree_flatten_spec
from torch.utils import _pytree as pytree
converted.initialize_inference_session()
specs = [spec for spec in exported.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
returned = next(node for node in exported.graph.nodes if node.op == "output").args[0]
returned = returned[len(returned) - exported.call_spec.out_spec.num_leaves :]

# ONNX takes and returns flat lists of real tensors, and leaves constants out.
def program(*args, **kwargs):
    given = list(zip(tree_flatten_spec((args, kwargs), exported.call_spec.in_spec), specs))
    if any(hasattr(spec.arg, "value") and x != spec.arg.value for x, spec in given):
        exported.module()(*args, **kwargs)  # Refuses a constant other than the one that was traced.
    results = iter(converted(*(x for x, spec in given if not hasattr(spec.arg, "value"))))
    def restore(node):
        if not isinstance(node, torch.fx.Node):
            return node
        like, result = node.meta["val"], next(results)
        if not isinstance(like, torch.Tensor):
            return result.item()
        result = (torch.view_as_complex(result) if like.is_complex() else result).to(like.device)
        is_weight = node.name in exported.graph_signature.inputs_to_parameters
        return torch.nn.Parameter(result, requires_grad=False) if is_weight else result
    return pytree.tree_unflatten([restore(node) for node in returned], exported.call_spec.out_spec)"""
ONNX = PostExport(
    ".onnx",
    "onnx",
    (
        Step("onnx", "converted = torch.onnx.export(exported, dynamo=True, verbose=False)"),
        Step("onnxruntime", _RUN_ONNX),
    ),
    needs=(
        Need("onnx export needs torch 2.6 or later", since=(2, 6)),
        Need("onnxruntime is not installed", importable="onnxruntime"),
        Need("onnxscript is not installed", importable="onnxscript"),
    ),
    leaves_torch=True,
    checks_left_out={
        **dict.fromkeys(("autograd", "gradients"), "ONNX Runtime runs inference only"),
        **dict.fromkeys(("strides", "aliasing"), "ONNX has no views: each output is a new dense array"),
        **dict.fromkeys(("inputs", "state"), "an ONNX model never writes to its inputs or its weights"),
    },
    draws=RandomSource("ONNX Runtime"),
    is_stateless=True,
    seconds=5,
)
POST_EXPORTS = (PLAIN, UNFLATTEN, SAVELOAD, DECOMPOSED, AOTI, ONNX)


def _exported(strict: bool, post_export: PostExport) -> Mode:
    base = "export.strict" if strict else "export.nonstrict"
    call = "exported = torch.export.export(module, tuple(args), kwargs"
    steps = (
        Step("export", f"{call})", before=(2, 2)),
        # The default changed from strict to non-strict in 2.8.
        Step("export", f"{call}, dynamic_shapes=dynamic_shapes, strict={strict})", since=(2, 2)),
        *post_export.steps,
    )
    needs = (
        *(() if strict else (Need("nonstrict export needs torch 2.2 or later", since=(2, 2)),)),
        *post_export.needs,
        Need("dynamic_shapes export needs torch 2.2 or later", since=(2, 2), body_name="dynamic_shapes"),
    )
    recipe = Recipe(
        base + post_export.suffix,
        steps,
        needs,
        traces=True,
        state="hidden" if post_export.leaves_torch else "own",
        keeps_modules=not post_export.leaves_torch,
        differentiable=not post_export.leaves_torch,
    )
    return Mode(
        recipe,
        side="exported",
        stage=post_export.stage,
        builds_on="" if post_export is PLAIN else base,
        checks_left_out={
            **_UNPROMISED,
            **post_export.checks_left_out,
            **(_NO_MODULES if post_export.leaves_torch else {}),
        },
        draws=post_export.draws,
        needs_cpp_compiler=post_export.uses_inductor,
        is_stateless=post_export.is_stateless,
        warm_ups=(base, "compile.inductor") if post_export.uses_inductor else (base,),
        seconds=post_export.seconds,
    )


_DYNAMO_EXPORT = """\
import torch._dynamo
options = {} if dynamic_shapes is None else {"dynamic_shapes": dynamic_shapes}
program = torch._dynamo.export(module, **options)(*args, **kwargs).graph_module
name_map = list(program.meta.get("dynamo_flat_name_to_original_fqn", {}).values())"""
DYNAMO = Mode(
    Recipe(
        "export.dynamo",
        (Step("export", _DYNAMO_EXPORT),),
        needs=(
            Need("this torch has no torch._dynamo.export", importable="torch._dynamo:export"),
            Need(
                "export.dynamo with dynamic_shapes needs torch 2.3 or later",
                (2, 3),
                body_name="dynamic_shapes",
            ),
        ),
        traces=True,
        keeps_modules=False,
    ),
    side="exported",
    stage="export",
    checks_left_out={**_UNPROMISED, **_NO_MODULES},
    warm_ups=("export.strict",),
)

FAMILY = Family(
    (*(_exported(strict, post_export) for strict in (True, False) for post_export in POST_EXPORTS), DYNAMO),
    globs=(
        *(f"export.*{post_export.suffix}" for post_export in POST_EXPORTS if post_export is not PLAIN),
        *("export.strict*", "export.nonstrict*", "export.*"),
    ),
)
