"""A user's project in a temporary folder, and real runs in it."""

import contextlib
import io
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from unittest import mock

import pytest

from torchcase import cli
from torchcase_reports.formats.results import Results
from torchcase_reports.formats.results_file import read_results

DOUBLING = "def model(v):\n    return v * 2\n\nargs = (torch.ones(3),)\n"
# A pyproject.toml that spares each eager cell the two seconds of importing the compiler.
PRELOADING = '[tool.torchcase]\npreload = ["torch._dynamo"]\n'


def case_text(body=DOUBLING, header="", modes=("eager",), dependencies=None):
    lines = [f"dependencies = {dependencies}"] if dependencies else []
    lines += ["[tool.torchcase]", f"modes = {list(modes)}", *textwrap.dedent(header).strip().splitlines()]
    block = "".join(f"# {line}\n" for line in lines)
    return f'"""A test case."""\n# /// script\n{block}# ///\nimport torch\n{textwrap.dedent(body)}'


@dataclass
class Run:
    status: int
    output: str
    results: Results | None

    def cell(self, name, mode="eager", device="cpu"):
        wanted = f"/{name}.py::{mode}-{device}"
        (found,) = [cell for cell in self.results.cells if f"/{cell.id}".endswith(wanted)]
        return found

    @property
    def verdicts(self):
        return {cell.id: cell.verdict for cell in self.results.cells}


class CaseProject:
    def __init__(self, root):
        self.root = root
        self.write("pyproject.toml", "")

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def add(self, name, *arguments, **keywords):
        return self.write(f"cases/{name}.py", case_text(*arguments, **keywords))

    def run(self, *arguments):
        self._forget_results()
        return self.torchcase("run", *arguments)

    def torchcase(self, *arguments):
        """The command, in this process: coverage sees it, and its fork servers are already there."""
        return self._call(cli.main, arguments)

    def pytest(self, *arguments):
        """Plain pytest, in this process."""
        self._forget_results()
        return self._call(pytest.main, arguments)

    def start(self, module, *arguments, **keywords):
        self._forget_results()
        command = [sys.executable, "-m", module, *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.root, text=True, **streams, **keywords)

    def spawn(self, module, *arguments, typed="", **keywords):
        process = self.start(module, *arguments, **keywords)
        output = process.communicate(typed, timeout=600)[0]
        return Run(process.returncode, output, self.results())

    def results(self):
        file = self.root / "torchcase-results" / "results.json"
        return read_results(file) if file.exists() else None

    def comment(self, folder="torchcase-results"):
        return (self.root / folder / "comment.md").read_text()

    def comment_colour(self, folder="torchcase-results"):
        """By the sign in its headline."""
        signs = {"✅": "green", "❌": "red"}
        return signs.get(self.comment(folder).removeprefix("## ")[0], "neither")

    def _call(self, main, arguments):
        output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
            # pytest puts the folder of a conftest.py there.
            mock.patch.object(sys, "path", [*sys.path]),
        ):
            status = main([*map(str, arguments)])
        return Run(status, output.buffer.getvalue().decode(), self.results())

    def _forget_results(self):
        (self.root / "torchcase-results" / "results.json").unlink(missing_ok=True)
