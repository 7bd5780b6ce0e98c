"""Each report in reports/ converts to a case that fails where its bug is, with no edit."""

import os
import sys
from pathlib import Path

import pytest

from case_project import CaseProject
from torchcase.cli import main

REPORTS = {file.stem: file for file in Path(__file__).with_name("reports").iterdir()}
# By release: the report, and a finding's check or a part of its text. None where the case has to pass.
EXPECTED = {
    "2.13.0": {
        "autocast_leak": "globals",
        "cumulative_norm": "raises",
        "custom_backward": "values",
        "equal_examples": "values",
        "fake_buffer": "source",
        "handler_skipped": "raises",
        "int8_product": "dtype",
        "labels_above_one": "raises",
        "late_format": "stdout",
        "noop_alias": "raises",
        "overlap_unguarded": "values",
        "parity_float": "raises",
        "scatter_alias": "aliasing",
        "shadowed_child": "values",
        "shifted_rows": "values",
        "size_as_data": "shape",
        "snapshot_sees_update": "inputs",
        "tied_names": "names",
        "unused_output": "gradients",
        "zero_sign": "values",
        "break_report_mentions_error": "graphs",
        "decompose_constant_in_branch": "FunctionalTensor",
        "helper_prepares_the_input": "values",
        "in_place_compile_does_nothing": "nothing was compiled",
        "only_a_part_is_compiled": "values",
        "setup_bound_by_with": "Unsupported",
        "two_compiled_models_one_loop": "double backward",
        "error_is_the_right_answer": None,
        "mode_as_patch": None,
        "recompile_without_a_graph": None,
        "scoped_operator": None,
        "talkative_backend": None,
        "toggle_in_context_manager": None,
    },
    "2.6.0": {
        "class_list": "state",
        "complex_save": "raises",
        "generator_extend": "values",
        "parameter_printing": "stdout",
        "size_plus_tuple": "type",
        "subclass_lost": "type",
        "budget_assert": "raises",
        "scoped_operator": "values",
        "kernel_load_flushes_subnormals": None,
    },
    "2.3.0": {
        "equal_outputs": "aliasing",
        "filter_breaks": "graphs",
        "rebound_view": "state",
        "root_buffer": "raises",
        "toggle_in_context_manager": "values",
    },
    "2.1.2": {"mode_as_patch": "values"},
    "2.4.1": {"kernel_load_flushes_subnormals": "values", "long_loop_of_recompiles": "graphs"},
    "2.9.1": {"recompile_without_a_graph": "graphs"},
    "2.16.0": {"in_place_compile_does_nothing": None},
}
OWN, *OTHERS = EXPECTED
# CI has time only for these, which between them take each path through `new`.
IN_CI = {
    *(
        "break_report_mentions_error",
        "cumulative_norm",
        "custom_backward",
        "filter_breaks",
        "handler_skipped",
    ),
    *("late_format", "mode_as_patch", "noop_alias", "parameter_printing", "recompile_without_a_graph"),
    *("root_buffer", "size_plus_tuple", "subclass_lost", "talkative_backend", "tied_names"),
}


def test_every_report_is_listed():
    assert {name for group in EXPECTED.values() for name in group} == {*REPORTS}


@pytest.mark.parametrize(
    "release", [OWN, *(pytest.param(other, marks=pytest.mark.releases) for other in OTHERS)]
)
def test_the_cases_fail_on_an_affected_release(release, tmp_path, release_python):
    from importlib.metadata import version

    python = sys.executable if version("torch").startswith(release) else release_python(release)
    project = CaseProject(tmp_path)
    wanted = IN_CI if os.environ.get("CI") else REPORTS
    expected = {name: shown for name, shown in EXPECTED[release].items() if name in wanted}
    if not expected:
        pytest.skip("CI runs none of the reports for this release")
    for name in expected:
        assert main(["new", str(tmp_path / f"cases/{name}.py"), "--from", str(REPORTS[name])]) == 0
    run = project.run("--device", "cpu", "--python", python)
    for name, shown in expected.items():
        cell = run.cell(name, "as_written")
        assert (run.cell(name).verdict, cell.verdict) == ("pass", "fail" if shown else "pass"), run.output
        is_shown = (shown == f.check or shown in f.message for f in cell.findings)
        assert not shown or any(is_shown), name
