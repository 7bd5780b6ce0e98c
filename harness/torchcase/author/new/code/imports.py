"""Adds the imports that reporters leave out, and the few names that torch's test suite takes for granted."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from torchcase.author.new.code import torch_source
from torchcase.author.new.code.listing import CodeListing, Note, inserting, lines_of
from torchcase.author.new.code.names import Import, Names
from torchcase.syntax.parsing import top_packages
from torchcase.syntax.scopes import bound_names

CELL_DEVICE = "torch.empty(0).device.type"
_CUSTOMARY = {
    "F": "import torch.nn.functional as F",
    "np": "import numpy as np",
    "tl": "import triton.language as tl",
    "dist": "import torch.distributed as dist",
    "mp": "import torch.multiprocessing as mp",
    "dynamo": "import torch._dynamo as dynamo",
    "torchdynamo": "import torch._dynamo as torchdynamo",
    "pytree": "import torch.utils._pytree as pytree",
    "fwAD": "import torch.autograd.forward_ad as fwAD",
    **{
        f"{part}_config": f"import torch._{part}.config as {part}_config"
        for part in ("dynamo", "inductor", "functorch")
    },
    **{name: f"import {name}" for name in ("torch", "functorch", "numpy", "sympy", "pytest", "triton")},
    **{name: f"import {name}" for name in ("torchvision", "einops", "timm", "transformers")},
    **{
        name: f"from {module} import {name}"
        for module, names in {
            "torch": "nn optim fx autograd Tensor",
            "torch.testing": "FileCheck",
            "typing": "Any Callable Dict Iterable List NamedTuple Optional Sequence Set Tuple Type Union",
            "dataclasses": "dataclass field",
            "collections": "OrderedDict defaultdict deque namedtuple",
            "contextlib": "contextmanager nullcontext",
            "copy": "deepcopy",
            "enum": "Enum",
            "functools": "lru_cache partial reduce wraps",
            "io": "BytesIO StringIO",
            "math": "inf nan",
            "pathlib": "Path",
            "unittest": "mock",
            "unittest.mock": "patch",
        }.items()
        for name in names.split()
    },
    "aten": "aten = torch.ops.aten",
    "prims": "prims = torch.ops.prims",
    **{name: f"{name} = {CELL_DEVICE}" for name in ("device", "DEVICE", "device_type", "GPU_TYPE")},
}
_CONFIGS = ("torch._inductor.config", "torch._dynamo.config", "torch._functorch.config")
# What reporters call their own code, and torch happens to define too.
_PLACEHOLDER = re.compile(
    r"..?|(?i:my_?\w*|\w*model\d?|mod|net|foo|bar|func|main|run|inner|args|kwargs|\w*inputs?|example_\w+|ops"
    r"|dtype|test\w*(?<!case)|\w+_fn|self|log|transformer)|\w*(size|shape|dim)"
)


@dataclass(frozen=True)
class Addition:
    """An import or assignment to add to the script."""

    # The first line that needs it.
    line: int
    text: str


def can_supply(name: str) -> bool:
    return name == "config" or name in sys.stdlib_module_names or _statement_for(name) is not None


def add_missing_names(listing: CodeListing, device_name: str) -> tuple[CodeListing, list[Note]]:
    names = listing.names
    additions, notes = [], []
    has_star_import = any(alias.name == "*" for node in names.imports for alias in node.names)
    for name, mention in names.missing.items():
        statement = f"{name} = {CELL_DEVICE}" if name == device_name else _supplier(name, names)
        # A star import may define the name, unless it is one whose meaning is beyond doubt.
        if has_star_import and name not in _CUSTOMARY and name != device_name:
            continue
        if statement:
            additions.append(Addition(mention.lineno, statement))
        else:
            notes.append(listing.note(mention, f"`{name}` is never defined. Define it in the case"))
    additions += (*_imported_too_late(listing), *_submodule_imports(names))
    return _with_additions(listing, additions) if additions else listing, notes


def _supplier(name: str, names: Names) -> str | None:
    """Return the statement that defines a missing name, judging by how the script uses it."""
    if name == "device" and names.calls("device"):
        return "from torch import device"
    if name == "config":
        used = (names.attributes_of("config") - {"patch"}) or _patched_settings(names)
        owners = (m for m in _CONFIGS if used and all(torch_source.has_setting(m, key) for key in used))
        return next((f"from {module.rpartition('.')[0]} import config" for module in owners), None)
    if name in sys.stdlib_module_names and names.attributes_of(name):
        return f"import {name}"
    return _statement_for(name)


def _patched_settings(names: Names) -> set[str]:
    calls = names.calls(r"config\.patch")
    keys = [key for call in calls for first in call.args[:1] for key in getattr(first, "keys", [first])]
    keys += [c.args[1] for c in names.every(ast.Call) if c.args[1:] and names.path(c.args[0]) == "config"]
    named = {str(key.value).partition(".")[0] for key in keys if isinstance(key, ast.Constant)}
    return named | {keyword.arg for call in calls for keyword in call.keywords if keyword.arg}


def _statement_for(name: str) -> str | None:
    if name in _CUSTOMARY or _PLACEHOLDER.fullmatch(name):
        return _CUSTOMARY.get(name)
    module = torch_source.module_defining(name)
    return module and f"from {module} import {name}"


def _imported_too_late(listing: CodeListing) -> Iterator[Addition]:
    """Repeat an import whose name is used above it, as when a block of settings comes first."""
    names, seen = listing.names, set[str]()
    last = max((statement.lineno for statement in names.imports), default=0)
    for statement in takewhile(lambda statement: statement.lineno <= last, listing.tree.body):
        bound = bound_names(statement)
        if isinstance(statement, Import):
            for name in bound & names.reads.keys() - seen:
                if names.reads[name].lineno < statement.lineno and not top_packages(statement):
                    yield Addition(names.reads[name].lineno, listing.source(statement))
        seen |= bound


def _submodule_imports(names: Names) -> Iterator[Addition]:
    """Import the submodules that `import torch` does not load, such as `torch._dynamo.testing`."""
    imported = set()
    for statement in names.imports:
        prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        for alias in statement.names:
            parts = f"{prefix}{alias.name}".split(".")
            imported |= {".".join(parts[:end]) for end in range(1, len(parts) + 1)}
    owners: dict[str, int] = {}
    for node in names.every(ast.Attribute):
        if (path := names.path(node.value)).startswith("torch.") and path not in imported:
            owners[path] = min(node.lineno, owners.get(path, node.lineno))
    modules = {path: line for path, line in owners.items() if torch_source.is_module(path)}
    unloaded = {path for path in modules if "._" in path or not torch_source.is_loaded_by_its_package(path)}
    for path in unloaded:
        # torch loads its own children, the private ones on first use, and Dynamo its settings.
        is_loaded_by_torch = path.count(".") == 1 or path == "torch._dynamo.config"
        if not is_loaded_by_torch and not any(other.startswith(f"{path}.") for other in unloaded):
            yield Addition(modules[path], f"import {path}")


def _with_additions(listing: CodeListing, additions: list[Addition]) -> CodeListing:
    """Insert the additions, after the script's first imports if possible: `os.environ` may be set before."""
    first_use = min(addition.line for addition in additions)
    after, has_torch = 0, False
    for statement in listing.tree.body:
        is_import = isinstance(statement, Import)
        is_past_the_imports = has_torch and not is_import
        if is_past_the_imports or lines_of(statement)[-1] >= first_use:
            break
        if is_import and listing.has_own_lines(statement):
            after = lines_of(statement)[-1]
            has_torch |= bool(re.match(r"import (\w+, *)*torch\b(?!\S* as )", listing.source(statement)))
    texts = {addition.text for addition in additions}
    if not has_torch and any(" = torch." in text for text in texts):
        texts.add("import torch")
    ordered = sorted(texts, key=lambda text: (" = " in text, "torch" in text, text.startswith("from"), text))
    return listing.edited([inserting((after + 1, 0), "\n".join(ordered) + ("\n" if after else "\n\n"))])
