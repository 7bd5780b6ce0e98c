"""Reading and writing files, and refusing bad ones."""

import json
import subprocess
import sys
from importlib.resources import files

import jsonschema
import msgspec
import pytest

from report_builders import cell, failing, flaky, junit_xml, results
from torchcase_reports.errors import UserError
from torchcase_reports.files import MAX_BYTES, write_atomically
from torchcase_reports.formats.junit import MAX_DEPTH, MAX_ELEMENTS
from torchcase_reports.formats.migrations import migrated
from torchcase_reports.formats.results import Shard
from torchcase_reports.formats.results_file import json_schema, read_results, write_results
from torchcase_reports.render.outputs import write_outputs
from torchcase_reports.triage.loading import parse_file

MINIMAL = """{"format": 1, "from_the_future": {"a": [1]},
 "cells": [{"case": "cases/é.py", "mode": "compile.inductor", "device": "cpu", "torch": "2.6.0", "extra": 1,
            "verdict": "fail", "findings": [{"check": "stdout", "message": "..."}]}]}"""
SCHEMA = json.loads(files("torchcase_reports").joinpath("results.schema.json").read_text())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_smallest_file_loads_whatever_else_it_holds(encoding):
    (only,) = parse_file(MINIMAL.replace("\n", "\r\n").encode(encoding), "r.json").cells
    assert (only.id, only.label, only.findings[0].check) == (
        "cases/é.py::compile.inductor-cpu",
        "default",
        "stdout",
    )


def test_the_published_schema_is_the_records():
    update = (
        "python -m torchcase_reports.formats.results_file > reports/torchcase_reports/results.schema.json"
    )
    assert json.loads(json.dumps(json_schema())) == SCHEMA, f"run: {update}"


def test_written_results_fit_the_schema_and_read_back(tmp_path):
    written = results(failing(), flaky("b"), shard=Shard(1, 2), commit="c" * 40)
    write_results(written, path := tmp_path / "new folder" / "results.json")
    assert read_results(path) == migrated(written)
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
    jsonschema.validate(json.loads(MINIMAL), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(MINIMAL.replace('"fail"', '"ok"')), SCHEMA)


def test_output_that_was_not_utf8_loses_no_results(tmp_path):
    write_outputs(results(failing("caf\udce9", output="\udcff")), tmp_path, tmp_path)
    assert read_results(tmp_path / "results.json").cells[0].case == "cases/caf?.py"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (b"[1]", "not torchcase results"),
        (b'{"name": "package"}', "not torchcase results"),
        (b'{"format": 1}', "`cells`"),
        (b'{"format": 2, "cells": "elsewhere"}', "format 2 is newer.*Upgrade"),
        (b'{"format": 1, "cells": []} {}', "malformed"),
        (MINIMAL.replace('"fail"', '"ok"').encode(), r"'ok'.*cells\[0\].verdict"),
        (MINIMAL.encode("latin-1"), "not UTF-8. Save it as UTF-8"),
        (MINIMAL.encode("utf-16"), "not UTF-8. Save it as UTF-8"),
        ('<?xml version="1.0" encoding="utf-8"?><testsuite/>'.encode("utf-16"), "save it as UTF-8"),
        (b'{"format": 1, "cells": [], "shard": {"index": 1, "total": 99999999}}', "limit is 10,000"),
        (b'{"format": 1, "x": ' + b"[" * 100_000, "nested too deeply"),
        (b"PK\x03\x04", "archive"),
        (b"\x89PNG", "neither torchcase results nor JUnit"),
        (b"<html><body/></html>", "not JUnit XML.*<html>"),
        (b"<testsuite><a></b></testsuite>", "not well-formed.*line 1"),
        (b'<?xml version="1.0" encoding="nope"?><testsuite/>', "encoding"),
        (b'<!DOCTYPE t [<!ENTITY a "aa">]><testsuite name="&a;"/>', "entities"),
        (b'<!DOCTYPE t [<!ENTITY a SYSTEM "absent.txt">]><testsuite>&a;</testsuite>', "entities"),
        (b"<testsuite>" * (MAX_DEPTH + 1), "limit of 100"),
        (b"<testsuite>" + b"<a/>" * MAX_ELEMENTS, "limit of 2,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(data, cause):
    with pytest.raises(UserError, match=f"^my file: .*{cause}"):
        parse_file(data, "my file")


@pytest.mark.parametrize("whole", [msgspec.json.encode(results(failing("é"))), junit_xml(t="é", u=None)])
def test_a_file_cut_anywhere_is_refused(whole):
    for length in range(1, len(whole)):
        with pytest.raises(UserError, match="truncated"):
            parse_file(whole[:length], "cut")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UserError, match=r"huge\.json: larger than the limit of 256 MiB"):
        read_results(path)


def test_a_written_file_has_ordinary_permissions_and_keeps_its_own(tmp_path):
    (plain := tmp_path / "plain").touch()
    write_atomically(path := tmp_path / "file", b"one")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o750)
    (link := tmp_path / "link").symlink_to(path)
    write_atomically(link, b"two")
    assert (path.read_bytes(), path.stat().st_mode & 0o777, link.is_symlink()) == (b"two", 0o750, True)


def test_a_write_that_runs_out_of_room_keeps_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("earlier")
    script = (
        "import pathlib, resource; from torchcase_reports.files import write_atomically;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10));"
        "write_atomically(pathlib.Path('file'), b'x' * 99)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "UserError: file: cannot write it: File too large" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "earlier")]


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(UserError, match="a file is in the way"):
        write_atomically(tmp_path / "out" / "results.json", b"")


@pytest.mark.parametrize("setting", ['template = "bad.md"', 'template = "absent.md"', "templat = 1"])
def test_a_bad_template_or_setting_loses_no_output(tmp_path, setting):
    (tmp_path / "pyproject.toml").write_text(f"[tool.torchcase.report]\n{setting}")
    (tmp_path / "bad.md").write_text("{% if %}")
    with pytest.raises(UserError, match="were written without it"):
        write_outputs(results(cell()), out := tmp_path / "out", tmp_path)
    assert read_results(out / "results.json") == results(cell())
    assert all("No Failures" in (out / name).read_text() for name in ("comment.md", "report.html"))
