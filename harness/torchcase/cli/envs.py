"""List or remove the environments that `--torch` built."""

import argparse

from torchcase.interpreters.cache import cache_root
from torchcase.interpreters.releases import store
from torchcase.interpreters.releases.store import CachedEnvironment
from torchcase_reports.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "remove"), default="list")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a listed name, or a torch version")
    parser.add_argument("--all", action="store_true", help="remove every environment")


def execute(options: argparse.Namespace) -> int:
    cached = store.cached_environments()
    chosen = [found for name in options.names for found in _named(name, cached)] or cached
    if options.action == "list":
        _print_list(chosen)
        return 0
    if bool(options.names) == options.all:
        raise UserError("`envs remove` takes either names or --all. `torchcase envs` lists the names.")
    for environment in dict.fromkeys(chosen):
        store.remove(environment)
        print(f"removed {environment.name}")
    return 0


def _named(name: str, cached: list[CachedEnvironment]) -> list[CachedEnvironment]:
    if found := [entry for entry in cached if name in (entry.name, str(entry.version))]:
        return found
    names = ", ".join(entry.name for entry in cached) or "none"
    raise UserError(f"no cached environment is called {name!r}. The cached ones are: {names}.")


def _print_list(environments: list[CachedEnvironment]) -> None:
    if not environments:
        print(f"No environments in {cache_root() / 'envs'}. `torchcase run --torch VERSION` builds one.")
    width = max((len(environment.name) for environment in environments), default=0)
    for environment in environments:
        state = "ready" if store.is_ready(environment.base) else "unfinished"
        size = store.size_of(environment) / 1e9
        print(f"{environment.name:<{width}}  {state:<10}  {size:4.1f} GB  {environment.folder}")
