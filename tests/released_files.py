"""What users stored with earlier releases. An archive is named for its commit, and never changes.

940edff.zip holds that commit's `cases/`, and two results files that it wrote: `cases.json` for those cases,
and `planted.json` for the planted bugs. The processes' own output, which names the machine, is left out.

ad88983.zip holds a small `project/` with declared cases, scripts, params, ranks and tests of its own. That
commit wrote the rest: `red.json` in a first run, `blessed/` with `bless`, and `blessed.json` in a second run.
Paths in the processes' output were made relative.
"""

import json
import re
import tempfile
import zipfile
from importlib.resources import files
from pathlib import Path

import jsonschema

from torchcase_reports.formats.results_file import read_results, write_results

FOLDER = Path(__file__).with_name("released")
FIRST_ARCHIVE = FOLDER / "940edff.zip"


def unpack_into(folder, commit="940edff"):
    with zipfile.ZipFile(FOLDER / f"{commit}.zip") as archive:
        archive.extractall(folder)


def released_results(name):
    """Those of the first release."""
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(FIRST_ARCHIVE) as archive:
        return read_results(Path(archive.extract(f"{name}.json", folder)))


def released_verdicts(*, edited):
    """On the CPU, for the cases that `cases/` has since edited beyond `known`, or for the others."""

    def without_known(text):
        return re.sub(r"(?m)^# known = \[(\{.*\]\n|\n(#  .*\n)*# \]\n)", "", text)

    def is_edited(case):
        shipped = Path(__file__).parents[1] / case
        released = zipfile.Path(FIRST_ARCHIVE, case).read_text()
        return not shipped.exists() or without_known(shipped.read_text()) != without_known(released)

    cells = released_results("cases").cells
    return {
        cell.id: cell.verdict for cell in cells if cell.device == "cpu" and is_edited(cell.case) == edited
    }


def assert_opens_whole(file, copy):
    """Reading and writing it loses nothing, and it fits the present schema."""
    stored = json.loads(file.read_text())
    write_results(read_results(file), copy)
    assert _only_keys_of(stored, json.loads(copy.read_text())) == stored
    jsonschema.validate(
        stored, json.loads(files("torchcase_reports").joinpath("results.schema.json").read_text())
    )


def _only_keys_of(stored, written):
    """A reader may add fields to what it reads."""
    if isinstance(stored, dict):
        return {key: _only_keys_of(stored[key], written[key]) for key in stored if key in written}
    if isinstance(stored, list):
        return [_only_keys_of(*pair) for pair in zip(stored, written, strict=True)]
    return written
