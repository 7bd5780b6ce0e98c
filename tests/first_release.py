"""What users stored with the first release, 940edff. The archive never changes.

It holds that commit's `cases/`, and two results files that it wrote: `cases.json` for those cases, and
`planted.json` for the planted bugs. The processes' own output, which names the machine, is left out.
"""

import re
import tempfile
import zipfile
from pathlib import Path

from torchcase_reports.formats.results_file import read_results

ARCHIVE = Path(__file__).with_name("released") / "940edff.zip"


def unpack_into(folder):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)


def released_results(name):
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(ARCHIVE) as archive:
        return read_results(Path(archive.extract(f"{name}.json", folder)))


def released_verdicts(*, edited):
    """On the CPU, for the cases that `cases/` has since edited beyond `known`, or for the others."""

    def without_known(text):
        return re.sub(r"(?m)^# known = \[(\{.*\]\n|\n(#  .*\n)*# \]\n)", "", text)

    def is_edited(case):
        shipped = Path(__file__).parents[1] / case
        released = zipfile.Path(ARCHIVE, case).read_text()
        return not shipped.exists() or without_known(shipped.read_text()) != without_known(released)

    cells = released_results("cases").cells
    return {
        cell.id: cell.verdict for cell in cells if cell.device == "cpu" and is_edited(cell.case) == edited
    }
