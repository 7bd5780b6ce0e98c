"""The cache of Inductor's kernels, which all runs on a machine share."""

import os
import subprocess
import sys
import time
from pathlib import Path

from torchcase.execute import toolchain


def test_a_kill_during_a_link_leaves_no_library(tmp_path, monkeypatch):
    compiler = tmp_path / "g++"
    compiler.write_text('#!/bin/sh\n[ "$1" = -o ] || exit 0\n: > "$2"\n[ -z "$3" ] || kill -9 $PPID $$\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("TORCHCASE_CACHE_DIR", str(tmp_path / "a cache"))
    wrapper = toolchain.worker_environment(Path(sys.executable), {"CXX": str(compiler)})["CXX"]
    library = tmp_path / "a kernel.so"
    assert subprocess.run([wrapper, "-o", library, "die"]).returncode != 0
    assert not library.exists()
    subprocess.run([wrapper, "-o", library], check=True)
    assert library.exists()


def test_two_runs_share_a_cache_while_both_build_the_same_new_kernel(project, monkeypatch):
    # As a user's runs do, these try out the vector instructions.
    monkeypatch.delenv("TORCHINDUCTOR_VEC_ISA_OK")
    # A parallel kernel, built after the warm-up: the first thing to hang if forking were unsafe.
    project.add(
        "a",
        f"def model(v):\n    return (v * {time.time()}).sum()\nargs = (torch.ones(2**20),)",
        modes=["compile.inductor"],
    )
    hosts = [project.start("torchcase", "run", "--device", "cpu", "--out", out) for out in "xy"]
    outputs = [host.communicate(timeout=600)[0] for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0], outputs


def test_an_edited_header_gets_a_new_kernel_cache(tmp_path, monkeypatch):
    from torchcase.worker.process import kernel_cache

    header = tmp_path / "torch/include/ATen/vec.h"
    header.parent.mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(os, "environ", {kernel_cache.PARENT_VARIABLE: "cache"})
    names = []
    for content in ("a", "b", "a"):
        header.write_text(content)
        kernel_cache.configure()
        names.append(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    assert names[0] == names[2] != names[1]


def test_inductor_works_with_a_space_in_the_caches_path(project):
    project.add("a", modes=["compile.inductor"])
    variables = {**os.environ, "TORCHCASE_CACHE_DIR": str(project.root / "it's my cache")}
    run = project.spawn("torchcase", "run", "--device", "cpu", env=variables)
    assert run.status == 0 and list((project.root / "it's my cache").rglob("*.so")), run.output
