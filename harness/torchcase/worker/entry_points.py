"""The functions of torch through which a program is compiled or exported, by what happens there.

This is the only list of them. The worker hooks each in `run/sites/`, and a `repro` script hooks those that
its program names. It imports no torch, so that the host can read it. No release has them all.
"""

from __future__ import annotations

COMPILE = {
    "compile": ("torch:compile",),
    "set_stance": ("torch.compiler:set_stance",),
    "optimize": ("torch._dynamo:optimize", "torch._dynamo:optimize_assert"),
    "compiled_autograd": (
        "torch._dynamo.compiled_autograd:enable",
        "torch._dynamo.compiled_autograd:_enable",
    ),
}
EXPORT = {
    "export": (
        *(f"torch.export:{name}" for name in ("export", "export_for_training", "draft_export")),
        "torch.export._trace:_export",
        "torch._export:export",
    ),
    "export_to_graph": ("torch._dynamo:export",),
    "export_to_file": ("torch._export:aot_compile",),
    "module": ("torch.export:ExportedProgram.module",),
    "call": ("torch.export:ExportedProgram.__call__",),
    "decompositions": ("torch.export:ExportedProgram.run_decompositions",),
    "unflatten": (
        "torch.export:unflatten",
        "torch.export.unflatten:unflatten",
        "torch._export.unflatten:unflatten",
    ),
    "save": ("torch.export:save", "torch._export:save"),
    "aoti": ("torch._inductor:aoti_compile_and_package",),
    "load": (
        *("torch.export:load", "torch._export:load", "torch._export:aot_load"),
        *("torch._inductor:aoti_load_package", "torch._inductor.package:load_package"),
    ),
    "onnx": ("torch.onnx:export",),
    "explain": ("torch._dynamo:explain",),
}
# From 2.9.
AHEAD_OF_TIME = {
    "load_compiled_function": ("torch.compiler:load_compiled_function",),
    "joint_export": ("torch._functorch.aot_autograd:aot_export_joint_with_descriptors",),
    "joint_compile": ("torch._functorch.aot_autograd:aot_compile_joint_with_descriptors",),
}
KINDS = {**COMPILE, **EXPORT, **AHEAD_OF_TIME}


def paths(kind: str, release: tuple[int, ...]) -> tuple[str, ...]:
    """Returns the functions of one kind, each as `module:name`."""
    # From 2.3, calling an exported program only raises.
    return () if kind == "call" and release >= (2, 3) else KINDS[kind]
