"""Locates and measures the folder in which compiled kernels and torch environments are kept between runs."""

import contextlib
import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("TORCHCASE_CACHE_DIR") or platformdirs.user_cache_dir("torchcase")).absolute()


def disk_usage(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            # Another run may be at work there.
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total
