"""What imported names stand for, and the imports that reporters leave out."""

import ast
import sys
from collections.abc import Iterable

from torchcase.author.scopes import bound_names

_CUSTOMARY = {
    "torch": "import torch",
    "F": "import torch.nn.functional as F",
    "np": "import numpy as np",
    "numpy": "import numpy",
    "dynamo": "import torch._dynamo as dynamo",
    "torchdynamo": "import torch._dynamo as torchdynamo",
    "pytree": "import torch.utils._pytree as pytree",
    "torchvision": "import torchvision",
    "pytest": "import pytest",
    **{
        name: f"from {module} import {name}"
        for module, names in {
            "torch": "nn optim Tensor",
            "torch.nn": "Module Parameter",
            "torch.export": "export unflatten Dim",
            "torch.func": "vmap grad jacrev jacfwd functional_call",
            "torch.utils.checkpoint": "checkpoint",
            "torch._dynamo.testing": "CompileCounter CompileCounterWithBackend",
            "typing": "Any Callable Dict List NamedTuple Optional Sequence Tuple Union",
            "dataclasses": "dataclass",
            "collections": "OrderedDict defaultdict deque namedtuple",
            "contextlib": "contextmanager nullcontext",
            "copy": "deepcopy",
            "enum": "Enum",
            "functools": "partial wraps",
            "io": "BytesIO",
        }.items()
        for name in names.split()
    },
}
# Only these become `dependencies`: `--torch` installs them, and another name may be the reporter's own file.
_DISTRIBUTIONS = {
    "pyro": "pyro-ppl",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "torch_geometric": "torch-geometric",
    **{name: name for name in ("numpy", "scipy", "einops", "timm", "transformers", "diffusers", "triton")},
    **{name: name for name in ("torchvision", "torchaudio", "torchao", "tensordict", "pandas", "pytest")},
}


class Imports:
    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        nodes = [node for statement in statements for node in ast.walk(statement)]
        self._own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        self._paths: dict[str, str] = {}
        for node in (*(ast.parse(line).body[0] for line in _CUSTOMARY.values()), *nodes):
            if isinstance(node, ast.Import | ast.ImportFrom):
                self.learn(node)
        imported = bound_names(*(node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)))
        stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for name in (self._own | stored) - imported:
            self._paths.pop(name, None)

    def learn(self, statement: ast.Import | ast.ImportFrom) -> None:
        for alias in statement.names:
            if isinstance(statement, ast.ImportFrom):
                self._paths[alias.asname or alias.name] = f"{statement.module}.{alias.name}"
            elif alias.asname:
                self._paths[alias.asname] = alias.name

    def path(self, node: ast.AST) -> str:
        """The full dotted name, such as `torch.export.export` for `export`; empty for other expressions."""
        if isinstance(node, ast.Name):
            return self._paths.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self.path(node.value)):
            return f"{owner}.{node.attr}"
        return ""


def missing_import(name: str, used_as_module: bool) -> str | None:
    return _CUSTOMARY.get(name) or (
        f"import {name}" if used_as_module and name in sys.stdlib_module_names else None
    )


def distribution_of(package: str) -> str | None:
    return _DISTRIBUTIONS.get(package)
