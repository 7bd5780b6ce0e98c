"""Each report in reports/ converts to a case that fails with the right check, with no edit."""

import sys
from pathlib import Path

import pytest

from case_project import CaseProject
from torchcase.cli import main

REPORTS = {file.stem: file for file in Path(__file__).with_name("reports").iterdir()}
# By an affected release: the report, the mode that fails, and the check.
EXPECTED = {
    "2.13.0": {
        "autocast_leak": ("compile.eager", "globals"),
        "cumulative_norm": ("compile.aot_eager", "raises"),
        "custom_backward": ("compile.aot_eager", "values"),
        "equal_examples": ("export.nonstrict", "values"),
        "fake_buffer": ("export.nonstrict", "source"),
        "handler_skipped": ("compile.eager", "raises"),
        "int8_product": ("compile.inductor", "dtype"),
        "labels_above_one": ("compile.inductor", "raises"),
        "late_format": ("compile.eager", "stdout"),
        "noop_alias": ("compile.eager", "raises"),
        "overlap_unguarded": ("compile.aot_eager", "values"),
        "parity_float": ("compile.inductor", "raises"),
        "scatter_alias": ("compile.inductor", "aliasing"),
        "shadowed_child": ("compile.eager", "values"),
        "shifted_rows": ("compile.inductor", "values"),
        "size_as_data": ("compile.eager", "shape"),
        "snapshot_sees_update": ("compile.inductor", "inputs"),
        "tied_names": ("export.strict", "names"),
        "unused_output": ("compile.aot_eager", "gradients"),
        "zero_sign": ("compile.inductor", "values"),
    },
    "2.6.0": {
        "class_list": ("compile.eager", "observe"),
        "complex_save": ("export.strict.saveload", "raises"),
        "generator_extend": ("export.strict", "values"),
        "parameter_printing": ("compile.aot_eager", "stdout"),
        "size_plus_tuple": ("compile.eager", "type"),
        "subclass_lost": ("compile.eager", "type"),
    },
    "2.3.0": {
        "equal_outputs": ("compile.aot_eager", "aliasing"),
        "filter_breaks": ("compile.eager", "graphs"),
        "rebound_view": ("compile.eager", "state"),
        "root_buffer": ("export.strict.unflatten", "raises"),
    },
}


def test_every_report_is_listed():
    assert sorted(name for group in EXPECTED.values() for name in group) == sorted(REPORTS)


@pytest.mark.parametrize(
    "release", ["2.13.0", *(pytest.param(old, marks=pytest.mark.releases) for old in ("2.6.0", "2.3.0"))]
)
def test_the_cases_fail_on_an_affected_release(release, tmp_path, release_python):
    from importlib.metadata import version

    python = sys.executable if version("torch").startswith(release) else release_python(release)
    project = CaseProject(tmp_path)
    for name in EXPECTED[release]:
        assert main(["new", str(tmp_path / f"cases/{name}.py"), "--from", str(REPORTS[name])]) == 0
    run = project.run("--device", "cpu", "--python", python)
    for name, (mode, check) in EXPECTED[release].items():
        assert run.cell(name).verdict == "pass", run.output
        assert check in {finding.check for finding in run.cell(name, mode).findings}, name
