"""Decides what cells share of the compiler's work: its caches on disk, and a warm-up in the fork server."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import marshal
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from ..import_hook import when_imported
from .counters import clear_graph_records
from .release import RELEASE, config_module, dynamo

_WORTH_SHARING_BYTES = 2048


def keep_graph_caches_in(folder: str) -> None:
    """Moves the graph caches, and leaves the C++ kernels where all cells share them."""

    def move(module: str, cache: str) -> None:
        def change(loaded: Any) -> None:
            if hasattr(loaded, cache):
                getattr(loaded, cache)._get_tmp_dir = staticmethod(lambda: f"{folder}/{cache}")

        when_imported(module, change)

    move("torch._inductor.codecache", "FxGraphCache")
    move("torch._functorch._aot_autograd.autograd_cache", "AOTAutogradCache")


def share_function_names(folder: Path) -> None:
    """Caches on disk which function each line of a source file belongs to.

    From 2.2, Dynamo tokenizes each file that it traces to learn that. With a library's large files it is much
    of a cell's time, and the result depends only on the file.
    """

    def change(names: Any) -> None:
        original = names._add_file

        def add_file(file: str) -> None:
            with contextlib.suppress(OSError):
                source = Path(file).read_bytes()
                kept = folder / hashlib.sha256(source).hexdigest()
                if kept.exists():
                    names.cache[file] = marshal.loads(kept.read_bytes())
                elif len(source) > _WORTH_SHARING_BYTES:
                    original(file)
                    folder.mkdir(parents=True, exist_ok=True)
                    draft = kept.with_suffix(f".{os.getpid()}")
                    draft.write_bytes(marshal.dumps(names.cache[file]))
                    draft.replace(kept)
            if file not in names.cache:
                original(file)

        names._add_file = add_file

    when_imported("torch._dynamo.funcname_cache", change)


def patched_by_compile() -> dict[str, object]:
    """Returns the parts of Python and torch that a first compile changes for good."""
    return {
        "distribution validation": torch.distributions.Distribution._validate_args,
        "the recursion limit": sys.getrecursionlimit(),
        "nn.Module": (torch.nn.Module.__init__, torch.nn.Module.__call__, torch.nn.Module.__getattr__),
    }


@contextlib.contextmanager
def compiling_without_side_effects() -> Iterator[None]:
    """Holds back the lasting patches of a first compile, so that each child still applies them itself."""
    frames, limit = dynamo("eval_frame"), sys.getrecursionlimit()
    patch, tag = vars(frames.TorchPatcher)["patch"], frames.install_generation_tagging_init
    frames.TorchPatcher.patch = staticmethod(lambda: None)
    frames.install_generation_tagging_init = lambda: None
    try:
        # A pool of compile threads would be dead in the child, which then hangs at its first new kernel.
        with config_module("inductor").patch(compile_threads=1), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # tqdm would start a monitor thread.
            with contextlib.suppress(ImportError):
                importlib.import_module("tqdm").tqdm.monitor_interval = 0
            yield
    finally:
        frames.TorchPatcher.patch, frames.install_generation_tagging_init = patch, tag
        sys.setrecursionlimit(limit)
        dynamo().reset()
        clear_graph_records()
        if "torch._inductor.metrics" in sys.modules:
            sys.modules["torch._inductor.metrics"].reset()
        if RELEASE >= (2, 3):
            torch._subclasses.FakeTensorMode.cache_clear()
