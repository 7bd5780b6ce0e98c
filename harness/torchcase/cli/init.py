"""Add the GitHub workflows, the settings and a first case to a repository. Nothing is overwritten."""

import argparse
from pathlib import Path

from torchcase.author.init.repository import set_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, help="the repository's top folder (default: the one you are in)"
    )
    parser.add_argument(
        "--source",
        help="what the workflows install torchcase from: git+https://HOST/PATH@COMMIT, a wheel's address, "
        "or a path in the repository (default: the address that this copy was installed from)",
    )
    parser.add_argument("--branch", help="the trunk (default: the remote's default branch, or main)")


def execute(options: argparse.Namespace) -> int:
    set_up(options.folder, options.source, options.branch)
    return 0
