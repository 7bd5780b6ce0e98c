"""Builds and caches environments with other torch releases, for `--torch`.

A release is installed once, in a base environment. What a project adds to it goes in a small layer on top, so
a new dependency costs seconds and can never replace the release's torch.
"""

from collections.abc import Sequence
from pathlib import Path

from torchcase.case.project import Project, ProjectSettings
from torchcase.interpreters.releases import layers, store, versions
from torchcase.interpreters.releases.project_packages import project_packages
from torchcase.interpreters.releases.providers import choose_provider


def resolve(requests: Sequence[str], settings: ProjectSettings, provider: str | None) -> list[str]:
    """Returns the exact versions that these versions and ranges mean, in order and without repeats."""
    source = choose_provider(provider, settings)
    found = (version for request in requests for version in source.expand(request))
    return list(dict.fromkeys(map(str, found)))


def ensure_environment(
    version: str, dependencies: Sequence[str], project: Project, provider: str | None
) -> Path:
    """Returns a Python with this release, the project, and those of `dependencies` that can be installed."""
    source = choose_provider(provider, project.settings)
    base = store.ensure_base(versions.exact(version), source)
    return layers.Layer(base, project_packages(project.root, dependencies), source).ensure()
