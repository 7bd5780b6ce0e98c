"""Implements `torchcase envs`, which lists or removes the environments that `--torch` has built."""

import click

from torchcase.interpreters.cache import cache_root, disk_usage
from torchcase.interpreters.releases import store
from torchcase.interpreters.releases.store import CachedEnvironment
from torchcase.show.tables import print_table
from torchcase_reports.errors import UserError


@click.command("envs")
@click.argument("action", type=click.Choice(("list", "remove")), default="list")
@click.argument("names", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Remove every environment.")
def command(action: str, names: tuple[str, ...], everything: bool) -> int:
    """List or remove the environments that `--torch` built.

    NAMES are listed names, or torch versions.
    """
    cached = store.cached_environments()
    chosen = [found for name in names for found in _named(name, cached)] or cached
    if action == "list":
        _print_list(chosen)
        return 0
    if bool(names) == everything:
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
    print_table(
        (
            environment.name,
            "ready" if store.is_ready(environment.base) else "unfinished",
            f"{disk_usage(environment.folder) / 1e9:4.1f} GB",
            str(environment.folder),
        )
        for environment in environments
    )
