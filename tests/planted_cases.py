"""The cases in `planted/`. Each bug's header gives, under [tool.planted], the fields of its finding."""

import re
import shutil
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

FOLDER = Path(__file__).with_name("planted")


@dataclass(frozen=True)
class PlantedBug:
    text: str
    mode: str
    # Its last finding, as the arguments of `expected_findings.found`.
    finding: dict

    def in_three_calls(self):
        text, count = re.subn(r"(?m)^args = (.*)$", r"calls = [\1 for _ in range(3)]", self.text)
        assert count == 1
        return replace(self, text=text, finding={**self.finding, "call": 1, "more_calls": 2})


def _read(file):
    text = file.read_text()
    header = text.partition("# /// script\n")[2].partition("# ///")[0]
    tool = tomllib.loads(re.sub(r"(?m)^# ?", "", header))["tool"]
    (mode,) = tool["torchcase"]["modes"]
    fields = {
        name: tuple(value) if isinstance(value, list) else value for name, value in tool["planted"].items()
    }
    return PlantedBug(text, mode, fields)


BUGS = {file.stem: _read(file) for file in sorted(FOLDER.glob("bugs/*.py"))}
# The checks whose finding can recur from call to call. The others end the comparison or judge the whole run.
_RECURRING = (
    *("nan", "dtype", "shape", "strides", "device", "type", "autograd", "gradients", "aliasing", "inputs"),
    *("state", "stdout", "autocast", "raises_in_backward"),
)
BUGS |= {f"{name}_in_three_calls": BUGS[name].in_three_calls() for name in _RECURRING}
HEALTHY = [file.stem for file in sorted(FOLDER.glob("healthy/*.py"))]


def plant_in(project):
    shutil.copy(FOLDER / "_planting.py", project.root)
    shutil.copytree(FOLDER / "healthy", project.root / "healthy")
    for name, bug in BUGS.items():
        project.write(f"bugs/{name}.py", bug.text)
