"""The folders in which a pool's experiments run, which are the only ones that they can change."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from torchcase.execute.processes import WORKER
from torchcase.execute.toolchain import kernel_caches, worker_environment
from torchcase.worker.process.confinement import WRITABLE_VARIABLE
from torchcase_reports.errors import UserError


@dataclass(frozen=True)
class Scratch:
    # An experiment's working folder.
    work: Path
    temporary: Path

    @staticmethod
    def inside(parent: Path) -> "Scratch":
        own = Path(tempfile.mkdtemp(dir=parent))
        scratch = Scratch(own / "work", own / "tmp")
        scratch.work.mkdir()
        scratch.temporary.mkdir()
        return scratch

    def variables(self, is_confined: bool) -> dict[str, str]:
        """Returns the workers' environment variables, by which whatever they leave behind lands here."""
        moved = {
            "TMPDIR": str(self.temporary),
            "TORCH_EXTENSIONS_DIR": str(self.temporary / "extensions"),
            "TRITON_CACHE_DIR": str(self.temporary / "triton"),
        }
        writable = json.dumps([str(self.work), str(self.temporary), str(kernel_caches())])
        return {**moved, WRITABLE_VARIABLE: writable} if is_confined else moved

    def clear(self) -> None:
        """Empties the working folder."""
        for left in self.work.iterdir():
            shutil.rmtree(left) if left.is_dir() and not left.is_symlink() else left.unlink()


def require_confinement(executable: Path) -> None:
    """Checks that this interpreter's workers can be confined, or raises UserError."""
    variables = {**worker_environment(executable, {}), WRITABLE_VARIABLE: "[]"}
    command = [str(executable), WORKER, "confine"]
    done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(
            f"cannot keep the altered programs away from your files: {cause}. They are your code "
            "with changes, so one may delete or overwrite another path than the original does. "
            "If the program changes no file, or you are in a container that you can lose, add --unconfined."
        )
