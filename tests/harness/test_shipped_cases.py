"""The shipped cases, and the founding bugs red and green, on real torch releases."""

import shutil

import pytest
from msgspec.structs import replace

from case_project import CaseProject
from checkout import REPOSITORY
from released_files import released_verdicts, unpack_into
from torchcase.case.declaration import Target
from torchcase.case.header import read_case
from torchcase.checks import check_names
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.judge.verdict.known import judge
from torchcase.modes import mode_named

PRINTING, UNFLATTEN, FQN, PYRO = "parameter_printing", "duplicate_unflatten", "fqn_restore", "pyro_grads"
# Where each bug shows. On 2.13.0, the same cells must be clean.
RED = {
    "2.6.0": [(PRINTING, "compile.inductor", "stdout")],
    "2.3.0": [
        (UNFLATTEN, "export.strict.unflatten", "raises"),
        (UNFLATTEN, "export.nonstrict.unflatten", "ties"),
    ],
    "2.1.2": [(FQN, "export.dynamo", "names")],
}


def checks(cell):
    return {finding.check for finding in cell.findings}


def library(folder):
    project = CaseProject(folder)
    # The kernels of `cases/found` would add minutes. `make run` runs those.
    shutil.copytree(REPOSITORY / "cases", folder / "cases", ignore=shutil.ignore_patterns("found"))
    return project


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    return library(tmp_path_factory.mktemp("library")).run("--device", "cpu", "--require", "dependencies")


def test_the_shipped_cases_pass_or_fail_as_they_say(shipped):
    assert shipped.status == 0, shipped.output
    assert {"pass", "known"} <= set(shipped.verdicts.values()) <= {"pass", "known", "skipped"}


def test_the_first_releases_entries_give_the_verdicts_that_they_gave(shipped, tmp_path):
    unpack_into(tmp_path)
    cells = {cell.id: cell for cell in shipped.results.cells}

    def verdict_of(cell):
        known = read_case(tmp_path / cell.case, tmp_path, {}, check_names()).header.known
        target = Target(cell.mode, cell.device, cell.torch, cell.packages)
        # The first release did not look for the fake tensors that export leaves in Pyro's store.
        findings = [replace(found, known=False) for found in cell.findings if found.aspect != "leaked"]
        applying = [entry for entry in known if entry.applies_to(target)]
        blind = BlindSpots(mode_named(cell.mode).checks_left_out, cell.not_compared, findings)
        return cell.verdict if cell.verdict == "skipped" else judge(findings, applying, blind).verdict

    verdicts = released_verdicts(edited=False)
    assert len(verdicts) > 100 and {name: verdict_of(cells[name]) for name in verdicts} == verdicts


@pytest.mark.releases
@pytest.mark.parametrize("version", RED)
def test_a_founding_bug_is_red_on_its_release_and_green_today(shipped, release_python, tmp_path, version):
    # The releases on either side of 2.3.0 run Inductor too, which takes most of the time.
    modes = ["--mode=export.*"] if version == "2.3.0" else []
    run = library(tmp_path).run("-m", "smoke", "--device", "cpu", "--python", release_python(version), *modes)
    assert run.status == 0, run.output
    for name, mode, check in RED[version]:
        assert run.cell(name, mode).torch.startswith(version) and check in checks(run.cell(name, mode))
        assert shipped.cell(name, mode).verdict == "pass"
    if version == "2.3.0":
        assert "names" in checks(run.cell(UNFLATTEN, "export.strict"))
        assert run.cell(FQN, "export.dynamo").verdict == "pass"
    if version == "2.1.2":
        assert run.cell(UNFLATTEN, "export.strict.unflatten").verdict == "unsupported"


def test_the_pyro_bug_is_red_and_goes_with_a_buffer(shipped, project):
    red = shipped.cell(PYRO)
    assert [(finding.check, finding.place) for finding in red.findings] == [
        ("frozen", "model.fixed"),
        ("expect", "observe.store"),
        ("expect", "observe.fixed_after_step"),
    ]
    text = (REPOSITORY / "cases/libraries/pyro_grads.py").read_text()
    frozen = "self.fixed = torch.nn.Parameter(torch.ones(1), requires_grad=False)"
    project.write(f"cases/{PYRO}.py", text.replace(frozen, 'self.register_buffer("fixed", torch.ones(1))'))
    green = project.run("--mode", "eager", "--device", "cpu").cell(PYRO)
    assert (green.verdict, green.findings) == ("fixed", ())


@pytest.mark.parametrize(
    ("name", "mode", "stage"),
    [
        ("size_ctor_read_as_data", "compile.inductor", "dynamo"),
        ("unused_output_zero_grad", "compile.inductor", "aot_autograd"),
        ("bce_target_range_unchecked", "compile.inductor", "decompositions"),
        ("int8_bmm_widens", "compile.inductor", "inductor"),
        ("export_merges_equal_examples", "export.nonstrict.saveload", "export"),
        ("saveload_splits_tied_parameter", "export.nonstrict.saveload", "load"),
        ("decompose_constant_in_branch", "export.nonstrict.decomposed", "decompositions"),
        (PYRO, "compile.eager", "eager"),
    ],
)
def test_the_stage_at_fault(unblessed, name, mode, stage):
    assert {finding.stage for finding in unblessed.cell(name, mode).findings} == {stage}


@pytest.fixture(scope="module")
def unblessed(tmp_path_factory):
    project = library(tmp_path_factory.mktemp("unblessed"))
    for case in project.root.rglob("cases/*/*.py"):
        case.write_text(case.read_text().replace('match = "', 'match = "never '))
    chosen = (
        "(inductor and (size_ctor or unused_output or bce_target or int8_bmm)) or (pyro and compile.eager)"
        " or (nonstrict.saveload and (merges_equal or splits_tied)) or (decompose_constant and decomposed)"
    )
    modes = ("compile.inductor", "compile.eager", "export.nonstrict.saveload", "export.*.decomposed")
    return project.run("--device", "cpu", "-k", chosen, *(f"--mode={mode}" for mode in modes))


@pytest.mark.releases
def test_several_interpreters_take_their_versions_as_labels(project, release_python):
    project.add("a", header='expect.output = [0, 0, 0]\nskip = [{ torch = "<2.2", reason = "old" }]')
    run = project.run(
        "--device", "cpu", "--python", release_python("2.1.2"), "--python", release_python("2.3.0")
    )
    assert [(cell.label, cell.verdict) for cell in run.results.cells] == [
        ("2.1.2", "skipped"),
        ("2.3.0", "fail"),
    ]
