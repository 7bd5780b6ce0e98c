"""A virtual environment that holds a project's packages and sees a base environment's torch behind them."""

import hashlib
import shutil
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchcase.interpreters.releases import store, versions
from torchcase.interpreters.releases.project_packages import Needs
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


def ensure_layer(environment: CachedEnvironment, needs: Needs, provider: Provider) -> Path:
    """A layer is named by what it holds, so a requirement that failed once is tried again by the next run."""
    if not (needs.requirements or needs.import_paths or needs.distribution):
        return python_in(environment.base)
    if not store.is_ready(_folder(environment, needs)):
        with store.locked(environment):
            try:
                needs = _build_what_installs(environment, needs, provider)
            except ToolFailure as failure:
                raise UserError(
                    f"cannot add the project to the environment {environment.name}. "
                    f"Run `torchcase envs remove {environment.name}` and try again.\n{failure}"
                ) from None
    return python_in(_folder(environment, needs))


def _folder(environment: CachedEnvironment, needs: Needs) -> Path:
    return environment.folder / "layers" / hashlib.sha256(ascii(needs).encode()).hexdigest()[:16]


def _build_what_installs(environment: CachedEnvironment, needs: Needs, provider: Provider) -> Needs:
    if needs.requirements:
        say(f"adding {', '.join(needs.requirements)} to torch {environment.version}")
    try:
        _build(environment, needs, provider)
    except ToolFailure:
        needs = replace(needs, requirements=_installable(environment, needs, provider))
        _build(environment, needs, provider)
    return needs


def _installable(environment: CachedEnvironment, needs: Needs, provider: Provider) -> tuple[str, ...]:
    """Found by installing, since a package can resolve and then fail to build."""
    trial = environment.folder / "layers" / "trial"
    accepted: tuple[str, ...] = ()
    with store.building(trial):
        _create(trial, environment)
        for requirement in needs.requirements:
            try:
                _install(trial, environment, replace(needs, requirements=(*accepted, requirement)), provider)
                accepted += (requirement,)
            except ToolFailure as failure:
                say(
                    f"cannot install {requirement} beside torch {environment.version}, "
                    f"so cases that need it will not run there:\n{failure}"
                )
    shutil.rmtree(trial)
    return accepted


def _build(environment: CachedEnvironment, needs: Needs, provider: Provider) -> None:
    folder = _folder(environment, needs)
    if store.is_ready(folder):
        return
    with store.building(folder):
        _create(folder, environment)
        if needs.requirements:
            _install(folder, environment, needs, provider)
        packages = site_packages(folder)
        lines = [f"import site; site.addsitedir({str(site_packages(environment.base))!a})"]
        lines += [f"import sys; sys.path.append({path!a})" for path in needs.import_paths]
        (packages / "torchcase-layer.pth").write_text("\n".join(lines) + "\n")
        if needs.distribution:
            _record(packages, *needs.distribution)
        store.mark_ready(folder)


def _create(folder: Path, environment: CachedEnvironment) -> None:
    run_tool([uv_program(), "venv", "--no-config", "--python", python_in(environment.base), folder], folder)


def _install(folder: Path, environment: CachedEnvironment, needs: Needs, provider: Provider) -> None:
    """uv looks only at the layer, so the base's packages are recorded there for the length of the install.

    It then leaves torch alone, and picks the torchvision that was built for it.
    """
    packages = site_packages(folder)
    records = {}
    for installed in metadata.distributions(path=[str(site_packages(environment.base))]):
        name, version = canonicalize_name(installed.name), installed.version
        if name == "torch":
            # conda-forge numbers its builds as post-releases, which no other package asks for.
            version = f"{environment.version.public}+{Version(version).local or ''}".rstrip("+")
        records[name] = _record(packages, name, version, installed)
    limits = (f"torch=={environment.version.public}", *versions.companions(environment.version))
    command = [uv_program(), "pip", "install", "--python", str(python_in(folder)), "--constraint", "-"]
    try:
        # From the project's root, where uv finds the project's own indexes.
        run_tool([*command, *provider.uv_options, "--", *needs.requirements], needs.root, "\n".join(limits))
        if (packages / "torch" / "__init__.py").exists():
            raise ToolFailure("  uv's settings made it install another torch. Remove that override.")
    finally:
        for record in records.values():
            if (record / "BORROWED").exists():
                shutil.rmtree(record)


def _record(packages: Path, name: str, version: str, lender: metadata.Distribution | None = None) -> Path:
    """Describes a package whose files are elsewhere."""
    stem = canonicalize_name(name).replace("-", "_")
    record = packages / f"{stem}-{version}.dist-info"
    if any(packages.glob(f"{stem}-*.dist-info")):
        return record
    fields = [("Metadata-Version", "2.1"), ("Name", name), ("Version", version)]
    record.mkdir()
    if lender:
        keys = ("Requires-Dist", "Provides-Extra")
        fields += [(key, value) for key in keys for value in lender.metadata.get_all(key, ())]
        (record / "BORROWED").touch()
    (record / "METADATA").write_text("".join(f"{key}: {value}\n" for key, value in fields), encoding="utf-8")
    (record / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    (record / "RECORD").write_text("".join(f"{record.name}/{file.name},,\n" for file in record.iterdir()))
    return record
