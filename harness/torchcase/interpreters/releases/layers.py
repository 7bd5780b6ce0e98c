"""Builds the layer that adds a project's packages to a cached torch release."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchcase.interpreters.releases import store, versions
from torchcase.interpreters.releases.project_packages import ProjectPackages
from torchcase.interpreters.releases.providers import Provider
from torchcase.interpreters.releases.store import CachedEnvironment
from torchcase.interpreters.releases.tools import (
    ToolFailure,
    python_in,
    run_tool,
    say,
    site_packages,
    uv_program,
)
from torchcase_reports.errors import UserError


@dataclass(frozen=True)
class Layer:
    """A virtual environment that holds a project's packages, and finds torch in a base environment."""

    environment: CachedEnvironment
    project: ProjectPackages
    provider: Provider

    @property
    def folder(self) -> Path:
        """Returns a folder named by what it holds, so the next run tries a failed requirement again."""
        digest = hashlib.sha256(ascii(astuple(self.project)).encode()).hexdigest()[:16]
        return self.environment.folder / "layers" / digest

    def ensure(self) -> Path:
        """Returns the layer's Python, after building the layer if it is not there."""
        project, name = self.project, self.environment.name
        if not any((project.requirements, project.import_paths, project.distribution)):
            return python_in(self.environment.base)
        if store.is_ready(self.folder):
            return python_in(self.folder)
        with store.locked(self.environment):
            try:
                return self._build_what_installs()
            except ToolFailure as failure:
                raise UserError(
                    f"cannot add the project to the environment {name}. "
                    f"Run `torchcase envs remove {name}` and try again.\n{failure}"
                ) from None

    def _build_what_installs(self) -> Path:
        if self.project.requirements:
            say(f"adding {', '.join(self.project.requirements)} to torch {self.environment.version}")
        try:
            return self._build()
        except ToolFailure:
            return replace(self, project=replace(self.project, requirements=self._installable()))._build()

    def _installable(self) -> tuple[str, ...]:
        """Returns the requirements that install. Resolving is not enough, since a build may then fail."""
        trial = self.folder.with_name("trial")
        accepted: tuple[str, ...] = ()
        with store.building(trial):
            self._create(trial)
            for requirement in self.project.requirements:
                try:
                    self._install(trial, (*accepted, requirement))
                    accepted += (requirement,)
                except ToolFailure as failure:
                    say(
                        f"cannot install {requirement} beside torch {self.environment.version}, "
                        f"so cases that need it will not run there:\n{failure}"
                    )
        shutil.rmtree(trial)
        return accepted

    def _build(self) -> Path:
        folder, project = self.folder, self.project
        if not store.is_ready(folder):
            with store.building(folder):
                self._create(folder)
                if project.requirements:
                    self._install(folder, project.requirements)
                packages = site_packages(folder)
                lines = [f"import site; site.addsitedir({str(site_packages(self.environment.base))!a})"]
                lines += [f"import sys; sys.path.append({path!a})" for path in project.import_paths]
                (packages / "torchcase-layer.pth").write_text("\n".join(lines) + "\n")
                if project.distribution:
                    _write_dist_info(packages, *project.distribution)
                store.mark_ready(folder)
        return python_in(folder)

    def _create(self, folder: Path) -> None:
        base = python_in(self.environment.base)
        run_tool([uv_program(), "venv", "--no-config", "--python", base, folder], folder)

    def _install(self, folder: Path, requirements: Sequence[str]) -> None:
        """Installs the requirements in a layer, and leaves the base's packages where they are.

        uv looks only at the layer, so the base's packages are listed there for the length of the install. It
        then leaves torch alone, and picks the torchvision that was built for it.
        """
        packages, release = site_packages(folder), self.environment.version
        records = {}
        for installed in metadata.distributions(path=[str(site_packages(self.environment.base))]):
            name, version = canonicalize_name(installed.name), installed.version
            if name == "torch":
                # conda-forge numbers its builds as post-releases, which no other package asks for.
                version = f"{release.public}+{Version(version).local or ''}".rstrip("+")
            records[name] = _write_dist_info(packages, name, version, installed)
        limits = "\n".join((f"torch=={release.public}", *versions.companions(release)))
        command = [uv_program(), "pip", "install", "--python", str(python_in(folder)), "--constraint", "-"]
        try:
            # It runs in the project's root, where uv finds the project's own indexes.
            run_tool([*command, *self.provider.uv_options, "--", *requirements], self.project.root, limits)
            if (packages / "torch" / "__init__.py").exists():
                raise ToolFailure("  uv's settings made it install another torch. Remove that override.")
        finally:
            for record in records.values():
                if (record / "BORROWED").exists():
                    shutil.rmtree(record)


def _write_dist_info(
    packages: Path, name: str, version: str, original: metadata.Distribution | None = None
) -> Path:
    """Writes the metadata of a package whose files are elsewhere, and returns its folder."""
    stem = canonicalize_name(name).replace("-", "_")
    record = packages / f"{stem}-{version}.dist-info"
    if any(packages.glob(f"{stem}-*.dist-info")):
        return record
    fields = [("Metadata-Version", "2.1"), ("Name", name), ("Version", version)]
    record.mkdir()
    if original:
        keys = ("Requires-Dist", "Provides-Extra")
        fields += [(key, value) for key in keys for value in original.metadata.get_all(key, ())]
        (record / "BORROWED").touch()
    (record / "METADATA").write_text("".join(f"{key}: {value}\n" for key, value in fields), encoding="utf-8")
    (record / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    (record / "RECORD").write_text("".join(f"{record.name}/{file.name},,\n" for file in record.iterdir()))
    return record
