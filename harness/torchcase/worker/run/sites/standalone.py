"""The site hooks that `repro` copies into the script that it writes for a script case or a test.

The worker's own hooks record everything, and are far too long for a bug report. These only count the calls
through the sites, and stop at one. `on_KIND` handles that kind of `entry_points.py`.

The host quotes these functions, and nothing imports this file. So they use only torch, the standard library,
each other, and the variables below. Their docstrings are read by whoever gets the script.
"""

# mypy: allow-untyped-defs, allow-untyped-calls

import contextlib
import functools
import inspect
import os
import pkgutil
import sys
import traceback
from typing import Any

import torch

# `explore/repro/site_hooks.py` writes each of these for the finding at hand.
compile_in_mode: Any = None
is_eager: Any = None
is_looked_at: Any = None
look: Any = None
# The result of each call so far, and the side on which the present one runs.
outputs: list[Any] = []
running: list[str] = []
# For each export: its model, its result, and a call on its example. Then the models that have been called.
exports: list[Any] = []
called: list[Any] = []


def hook(owner, name, handler):
    """Sends the program's own calls of a function to `handler`, if this torch has that function."""

    def hooked(*args, **kwargs):
        caller = sys._getframe(1)
        is_torchs = caller.f_globals["__name__"].partition(".")[0] == "torch"
        is_module_compile = name == caller.f_code.co_name == "compile"
        if is_torchs and not is_module_compile:
            return real(*args, **kwargs)
        return handler(real, *args, **kwargs)

    with contextlib.suppress(ImportError, AttributeError):
        real = getattr(pkgutil.resolve_name(owner), name)
        setattr(pkgutil.resolve_name(owner), name, functools.wraps(real)(hooked))


def fatal(function, /, *args, **kwargs):
    """Calls it, and ends the process if it raises. The program may catch exceptions."""
    try:
        return function(*args, **kwargs)
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        os._exit(1)


def observed(model, program):
    """Numbers the outermost calls of `program`, which torch made of `model`."""
    is_module = isinstance(program, torch.nn.Module)
    compiled = program.forward if is_module else program
    owner = model.__self__ if getattr(model, "__name__", "") == "_call_impl" else model

    @functools.wraps(compiled)
    def call(*args, **kwargs):
        if running:
            return (model if running[0] == "eager" else compiled)(*args, **kwargs)
        number, output = len(outputs) + 1, None
        running.append("eager" if is_eager(number) else "compiled")
        called.append(model)
        try:
            if is_looked_at(number):
                output = fatal(look, owner, program if is_module else call, *args, **kwargs)
            else:
                output = call(*args, **kwargs)
            return output
        finally:
            outputs.append(output)
            running.pop()

    if is_module:
        vars(program)["forward"] = call
    return program if is_module else call


def on_compile(real, model=None, **options):
    if model is None:
        return functools.partial(on_compile, real, **options)
    return observed(model, compile_in_mode(real, model, options))


def on_optimize(real, backend="inductor", **options):
    shared = {name: options[name] for name in ("dynamic", "disable") if name in options}
    return torch.compile(backend=backend, fullgraph=options.get("nopython", False), **shared)


def on_export(real, mod, args=(), kwargs=None, **options):
    exported = real(mod, args, kwargs, **options)
    exports.append((mod, exported, lambda: exported.module()(*args, **kwargs or {})))
    return exported


def on_export_to_graph(real, model, *example, **options):
    def export(*args, **kwargs):
        result = real(model, **options)(*args, **kwargs)
        graph = observed(model, result[0])
        exports.append((model, result, lambda: graph(*args, **kwargs)))
        return result

    return export(*example) if example else export


def on_export_to_file(real, model, *args, **kwargs):
    exports.append((model, None, lambda: None))
    return real(model, *args, **kwargs)


def source_of(made):
    """Returns the model behind an exported program or a saved file, or else the latest export's."""
    is_path = isinstance(made, (str, os.PathLike))
    for model, result, _ in reversed(exports):
        if result is made or (is_path and str(result) == str(made)):
            return model
    return exports[-1][0]


def on_decompositions(real, exported, *args, **kwargs):
    result = real(exported, *args, **kwargs)
    exports.append((source_of(exported), result, lambda: None))
    return result


def on_aoti(real, exported_program, *args, **kwargs):
    return on_decompositions(real, exported_program, *args, **kwargs)


def on_save(real, ep, f, **options):
    exports.append((source_of(ep), f, lambda: None))
    return real(ep, f, **options)


def on_module(real, exported, *args, **kwargs):
    return observed(source_of(exported), real(exported, *args, **kwargs))


def on_unflatten(real, module, *args, **kwargs):
    return observed(source_of(module), real(module, *args, **kwargs))


def on_call(real, exported, /, *args, **kwargs):
    return observed(source_of(exported), functools.partial(real, exported))(*args, **kwargs)


def on_load(real, *args, **kwargs):
    loaded = real(*args, **kwargs)
    model = source_of(next(iter([*args, *kwargs.values()])))
    exports.append((model, loaded, lambda: None))
    return loaded if isinstance(loaded, torch.export.ExportedProgram) else observed(model, loaded)


def on_onnx(real, model, args=(), *more, **options):
    """Calls the ONNX model on its example. Both sides return a flat tuple."""

    def flat(function):
        return lambda *args, **kwargs: tuple(torch.utils._pytree.tree_leaves(function(*args, **kwargs)))

    converted = real(model, args, *more, **options)
    example = args if isinstance(args, tuple) else (args,)
    if converted is not None and not isinstance(model, torch.export.ExportedProgram):
        observed(flat(model), flat(converted))(*example, **options.get("kwargs") or {})
    return converted


def on_joint_export(real, stack, mod, *args, **kwargs):
    joint = real(stack, mod, *args, **kwargs)
    exports.append((mod, joint, lambda: None))
    return joint


def on_joint_compile(real, jd, **options):
    names = [*jd.params_spec, *jd.buffers_spec]

    def model(*args, **kwargs):
        return torch.func.functional_call(source_of(jd), dict(zip(names, args)), args[len(names) :], kwargs)

    return observed(model, real(jd, **options))


def call_unused_exports():
    for model, _, call_on_example in list(exports):
        if not any(model is one for one in called):
            call_on_example()


def compile_target(site):
    """Compiles the function, or each module of the class, that is defined at `FILE:LINE`."""

    def is_at_site(value):
        code = type(value) is type(is_at_site) and getattr(inspect.unwrap(value), "__code__", None)
        return code and f"{code.co_filename}:{code.co_firstlineno}".endswith(site)

    def compile_modules(kind):
        forward, compiled = kind.forward, functools.cache(torch.compile)
        kind.forward = lambda self, *args, **kwargs: (
            forward(self, *args, **kwargs) if running else compiled(self)(*args, **kwargs)
        )

    pkgutil.resolve_name("torch._dynamo.config").cache_size_limit = 64
    for module in list(sys.modules.values()):
        for name, value in list(getattr(module, "__dict__", {}).items()):
            is_module_class = issubclass(type(value), type) and issubclass(value, torch.nn.Module)
            if is_module_class and any(map(is_at_site, vars(value).values())):
                compile_modules(value)
            elif is_at_site(value):
                setattr(module, name, torch.compile(value))
