"""Finds where the installed torch defines a name, by reading its files. This process never imports torch."""

import ast
import importlib.util
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from torchcase.syntax.parsing import parse
from torchcase.syntax.scopes import bound_names, own_nodes

# The modules that reports take names from, the likeliest first. Only these can own a plain word such as
# `same` or `export`.
_FAVOURED = (
    *("torch.export", "torch.func", "torch", "torch.nn", "torch.testing", "torch._dynamo.testing"),
    *("torch._dynamo.utils", "torch._inductor.utils", "torch.utils._pytree", "torch.utils.checkpoint"),
    *("torch.autograd", "torch.fx", "torch.library", "torch.optim", "torch.nn.functional", "torch._dynamo"),
    *("torch._dynamo.exc", "torch.distributed.tensor", "torch.distributions", "torch.utils.data"),
    *("torch.nn.attention", "torch.nn.attention.flex_attention", "torch._higher_order_ops", "torch.profiler"),
    *("torch.testing._internal.common_utils", "torch.testing._internal.common_device_type"),
)
# These export names that are defined in another branch of the package tree.
_RE_EXPORTING = ("torch.func", "torch.library", "torch.nn.attention", "functorch.compile")
# These hold examples and test models, whose names are also those of a reporter's own code.
_EXCLUDED = re.compile(
    r"torch/(?:include|lib|bin|share|_vendor|_numpy|_refs|_export/db|utils/benchmark|fx/passes/tests"
    r"|.*/(?:examples?|_examples|serialized_patterns|vendored_templates|__pycache__)|testing/_internal/(?!optests)\w+)$"
    r"|torch/testing/_internal/common_(?!utils|device_type|cuda|dtype)\w+\.py$"
)
_DEFINITION = re.compile(rb"\n(?:(?:def|class) (\w+)|([A-Za-z]\w*)(?::[^=\n]*)? = )")
_C_FUNCTIONS = "torch/_C/_VariableFunctions.pyi"


def module_defining(name: str) -> str | None:
    """Return the module to import a name from, preferring one that is public and shallow."""
    is_plain_word = "_" not in name and name[1:].islower()
    ways = {way for module in _definitions().get(name, ()) for way in _ways_to_import(name, module)}
    ways |= {module for module in _RE_EXPORTING if name in _top_level_names(module)}
    if favoured := [module for module in _FAVOURED if module in ways]:
        return favoured[0]
    if is_plain_word:
        return None
    return min(ways, key=lambda way: ("._" in way, "_internal" in way, way.count("."), way), default=None)


def is_module(dotted: str) -> bool:
    return _file_of(dotted) is not None


def is_loaded_by_its_package(dotted: str) -> bool:
    package, _, child = dotted.rpartition(".")
    is_imported = any(child in found.split(".") for found in _imported_by(package))
    return is_imported or child in _top_level_names(package)


def has_setting(config_module: str, setting: str) -> bool:
    return setting in _top_level_names(config_module)


def _ways_to_import(name: str, module: str) -> Iterator[str]:
    yield module
    while "." in module:
        module, _, child = module.rpartition(".")
        if name in _top_level_names(module) or f"{child}.*" in _imported_by(module):
            yield module
        elif module != "torch.nn.modules":
            return


@cache
def _site_packages() -> Path | None:
    spec = importlib.util.find_spec("torch")
    return Path(spec.origin).parents[1] if spec and spec.origin else None


@cache
def _definitions() -> dict[str, list[str]]:
    found = defaultdict(list)
    for path, relative in _source_files():
        module = relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        module = "torch" if relative == _C_FUNCTIONS else module
        for definition, variable in _DEFINITION.findall(path.read_bytes()):
            # Most lower-case variables are a module's own business, such as `log`.
            is_shared = variable.isupper() or variable == b"counters" or b"_" in variable
            if definition or is_shared:
                found[(definition or variable).decode()].append(module)
    return found


def _source_files() -> Iterator[tuple[Path, str]]:
    if not (root := _site_packages()):
        return
    for folder, folders, files in os.walk(root / "torch"):
        prefix = Path(folder).relative_to(root).as_posix()
        folders[:] = [name for name in folders if not _EXCLUDED.match(f"{prefix}/{name}")]
        for relative in (f"{prefix}/{name}" for name in files):
            is_wanted_module = relative.endswith(".py") and not _EXCLUDED.match(relative)
            if is_wanted_module or relative == _C_FUNCTIONS:
                yield root / relative, relative


@cache
def _file_of(dotted: str) -> Path | None:
    if not (root := _site_packages()):
        return None
    base = root.joinpath(*dotted.split("."))
    files = (base / "__init__.py", base.with_suffix(".py"))
    # Unlike `Path.is_file`, this takes a name of any length.
    return next(filter(os.path.isfile, files), None)


@cache
def _tree_of(dotted: str) -> ast.Module:
    file = _file_of(dotted)
    return parse(file.read_text(encoding="utf-8") if file else "")


@cache
def _top_level_names(dotted: str) -> set[str]:
    """Return the names that a module binds, less those that exist only for a type checker."""
    body = _tree_of(dotted).body
    typing_only = [s for s in body if isinstance(s, ast.If) and "TYPE_CHECKING" in ast.unparse(s.test)]
    return bound_names(*(statement for statement in body if statement not in typing_only))


@cache
def _imported_by(package: str) -> set[str]:
    """List the submodules that a package's `__init__.py` imports, also as `NAME.*` if it takes every name."""
    found = set()
    for node in own_nodes(_tree_of(package)):
        match node:
            case ast.Import(aliases):
                found |= {
                    one.name.removeprefix(f"{package}.") for one in aliases if one.name.startswith(package)
                }
            case ast.ImportFrom(str(module), aliases, level) if level == 1 or module.startswith(package):
                below = module.removeprefix(f"{package}.")
                found |= {below, f"{below}.*"} if aliases[0].name == "*" else {below}
    return found
