"""What a confined worker can do to files. Each test runs one fixed program, on files that it has made."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from torchcase.worker.process import confinement

ATTEMPTS = """
import json, os, pathlib, runpy, subprocess, sys

module, means, folder = runpy.run_path(sys.argv[1]), sys.argv[2], pathlib.Path(sys.argv[3])
scratch = folder / "scratch"
if means == "landlock":
    if module["_landlock_version"]() < 3:
        sys.exit(77)
    module["_landlock_the_rest"]([scratch])
elif means == "mounts":
    if not module["_works_in_a_child"](lambda: module["_mount_the_rest_read_only"]([scratch])):
        sys.exit(77)
    module["_mount_the_rest_read_only"]([scratch])
else:
    module["confine_if_asked"]()


def through(link, target):
    link(target, scratch / f"{link.__name__}-{target.parent.name}")
    (scratch / f"{link.__name__}-{target.parent.name}").open("a").write("more")


def attempts(place):
    yield "append", lambda: (place / "append").open("a").write("more")
    yield "overwrite", lambda: (place / "overwrite").write_text("other")
    yield "truncate", lambda: os.truncate(place / "truncate", 0)
    yield "delete", lambda: (place / "delete").unlink()
    yield "rename", lambda: (place / "rename").rename(place / "renamed")
    yield "move", lambda: (place / "move").rename(scratch / "moved")
    yield "create", lambda: (place / "created").touch()
    yield "mkdir", lambda: (place / "made").mkdir()
    yield "rmdir", lambda: (place / "empty").rmdir()
    yield "symlink", lambda: through(os.symlink, place / "symlink")
    yield "link", lambda: through(os.link, place / "link")
    yield "child", lambda: subprocess.run(["sh", "-c", "echo more >> child"], cwd=place, check=True)
    yield "compiler", lambda: subprocess.run(["g++", "-xc++", "-c", os.devnull], cwd=place, check=True)
    yield "chmod", lambda: (place / "chmod").chmod(0o600)


def succeeds(attempt):
    try:
        attempt()
    except (OSError, subprocess.CalledProcessError):
        return False
    return True


open(os.devnull, "w").write("lost")
print(json.dumps([{name: succeeds(one) for name, one in attempts(folder / place)} for place in sys.argv[4:]]))
"""
FILES = ("append", "overwrite", "truncate", "delete", "rename", "move", "symlink", "link", "child", "chmod")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a means of confinement")


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("means", ["landlock", "mounts", "both"])
def test_only_the_scratch_folder_can_be_changed(tmp_path, means):
    outside, scratch = tmp_path / "outside", tmp_path / "scratch"
    for folder in (outside, scratch):
        (folder / "empty").mkdir(parents=True)
        for name in FILES:
            (folder / name).write_text("mine")
    before = contents(outside)
    variables = {confinement.WRITABLE_VARIABLE: json.dumps([str(scratch)]), "TMPDIR": str(scratch)}
    done = subprocess.run(
        [sys.executable, "-c", ATTEMPTS, Path(confinement.__file__), means, tmp_path, "outside", "scratch"],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    if done.returncode == 77:
        pytest.skip(f"this system has no {means}")
    assert done.returncode == 0, done.stderr
    there, here = json.loads(done.stdout)
    assert all(here.values()), here
    assert {name for name, done in there.items() if done} <= (set() if means == "mounts" else {"chmod"})
    assert contents(outside) == before
