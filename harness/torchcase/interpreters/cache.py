"""Where compiled kernels and torch environments are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("TORCHCASE_CACHE_DIR") or platformdirs.user_cache_dir("torchcase")).absolute()
