"""Sets up the environment that a worker starts in: its C++ compiler, its caches and its variables."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from torchcase.interpreters.cache import cache_root
from torchcase.worker.process.kernel_cache import PARENT_VARIABLE
from torchcase_reports.errors import UserError
from torchcase_reports.files import write_atomically

# These caches are shared with other runs, and a hit would skip the compiler under test. The local graph
# caches stay as torch has them: each process starts with empty ones of its own.
_SHARED_CACHES_OFF = {
    "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE": "0",
    "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_LOCAL_PGO": "0",
    "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_REMOTE_PGO": "0",
    "TORCH_CACHING_PRECOMPILE": "0",
}
_DEFAULTS = {
    "PYTHONHASHSEED": "0",
    # Only `torchcase debug` has a terminal to stop in.
    "PYTHONBREAKPOINT": "0",
    # A pool of compile workers takes longer to start than a small case takes to compile.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # Importing ONNX Runtime would start a thread for it, and no server that has one may fork.
    "ORT_DISABLE_TELEMETRY": "1",
    # An idle OpenMP thread would spin for milliseconds after each operator, while its results are recorded.
    "GOMP_SPINCOUNT": "10000",
    # Huge pages make a fork about a tenth cheaper.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_NEEDS_QUOTES = re.compile(r"""[\s'"\\]""")
_WRAPPER = """#!/bin/sh
# Publishes the compiler's output by rename, so that a kill during a link leaves no broken library.
target= previous=
for word do
  shift
  if [ "$previous" = -o ] && [ "$word" != - ] && {{ [ -f "$word" ] || [ ! -e "$word" ]; }}; then
    target=$word word=$word.$$.part
  fi
  previous=$word
  set -- "$@" "$word"
done
[ -n "$target" ] || exec {compiler} "$@"
{compiler} "$@" || exit
[ ! -e "$target.$$.part" ] || exec mv -f "$target.$$.part" "$target"
"""


def worker_environment(executable: Path, declared: Mapping[str, str]) -> dict[str, str]:
    """Returns a worker's environment variables, with `declared`, the case's own, among them."""
    variables = {**_DEFAULTS, **os.environ, **_SHARED_CACHES_OFF, "PYTHONIOENCODING": "utf-8"}
    if "PYTEST_XDIST_WORKER" in variables:
        # Spinning OpenMP threads would starve the other workers. Fewer threads would change the results.
        variables.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if executable != Path(sys.executable):
        _isolate_from_host(variables, executable)
    variables |= declared
    compiler = find_compiler(variables)
    identity = f"{compiler} {compiler_version(compiler)} {_cpu_features()}"
    folder = kernel_caches() / hashlib.sha256(identity.encode()).hexdigest()[:12]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.name == "posix":
            folder = _with_plain_path(folder)
        if compiler and os.name == "posix":
            variables["CXX"] = str(_compiler_wrapper(compiler, folder))
    except OSError as error:
        raise UserError(
            f"{folder}: cannot write the kernel cache: {error.strerror}. Set TORCHCASE_CACHE_DIR."
        ) from None
    return {**variables, PARENT_VARIABLE: str(folder)}


def kernel_caches() -> Path:
    """Returns the folder that holds a kernel cache for each compiler and CPU."""
    return cache_root() / "kernels"


def find_compiler(variables: Mapping[str, str]) -> str | None:
    default = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(variables.get("CXX") or default, path=variables.get("PATH"))


@functools.cache
def compiler_version(compiler: str | None) -> str:
    if compiler is None:
        return ""
    try:
        answer = subprocess.run(
            [compiler, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return answer.stdout.decode(errors="replace").partition("\n")[0].strip()


def _isolate_from_host(variables: dict[str, str], executable: Path) -> None:
    """Keeps another interpreter from finding the host's torch, and lets it find its own tools."""
    variables.pop("PYTHONHOME", None)
    ours = {Path(folder).resolve() for folder in site.getsitepackages()}
    entries = [entry for entry in variables.pop("PYTHONPATH", "").split(os.pathsep) if entry]
    if kept := [entry for entry in entries if Path(entry).resolve() not in ours]:
        variables["PYTHONPATH"] = os.pathsep.join(kept)
    variables["PATH"] = os.pathsep.join([str(executable.parent), variables.get("PATH", os.defpath)])
    # Inductor looks for headers there. A virtual environment may be layered over a conda one.
    prefix = executable.resolve().parent.parent
    if (prefix / "conda-meta").is_dir():
        variables["CONDA_PREFIX"] = str(prefix)


def _with_plain_path(folder: Path) -> Path:
    """Returns the folder, or a link to it if its path has spaces or quotes, which break Inductor."""
    if not _NEEDS_QUOTES.search(str(folder)):
        return folder
    temporary = "/tmp" if _NEEDS_QUOTES.search(tempfile.gettempdir()) else tempfile.gettempdir()
    links = Path(temporary, f"torchcase-links-{os.getuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    if links.lstat().st_uid != os.getuid():
        raise UserError(f"{links} belongs to another user. Set TORCHCASE_CACHE_DIR to a path with no space.")
    link = links / hashlib.sha256(os.fsencode(folder.absolute())).hexdigest()[:12]
    with contextlib.suppress(FileExistsError):
        link.symlink_to(folder.absolute())
    return link


def _compiler_wrapper(compiler: str, folder: Path) -> Path:
    # Inductor tells gcc from clang by the file's name.
    wrapper = folder / Path(compiler).name
    script = _WRAPPER.format(compiler=shlex.quote(compiler)).encode()
    if not (os.access(wrapper, os.X_OK) and wrapper.read_bytes() == script):
        draft = wrapper.with_name(f"{wrapper.name}.{os.getpid()}")
        write_atomically(draft, script)
        draft.chmod(0o755)
        draft.replace(wrapper)
    return wrapper


@functools.cache
def _cpu_features() -> str:
    """Describes the CPU. Kernels are built with -march=native, so each kind needs its own cache."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())
    return f"{platform.machine()} {platform.processor()}"
