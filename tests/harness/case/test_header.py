"""Reading a case's header and a project's settings, and what a selector applies to."""

import pytest

from case_project import case_text
from torchcase.case.declaration import Selector, Target
from torchcase.case.project import load_project
from torchcase.checks import check_names
from torchcase_reports.errors import UserError


def read(project, text):
    return load_project(project.root, check_names()).read_case(project.write("a.py", text))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("grad = true\nmax_graph = 1", "a.py:6: unknown key 'max_graph'. Did you mean 'max_graphs'?"),
        ('known = [\n{ check = "values", match = "a" },\n{ check = "valeus", match = "b" }]', "a.py:7: unknown check 'valeus'. Did you mean 'values'?"),
        ('known = [{ check = "values" }]', "a.py:5: known[0]: an entry needs `match`"),
        ('known = [{ check = "values", match = "" }]', "a.py:5: known[0].match"),
        ('skip = [{ mod = "eager", reason = "r" }]', "unknown key 'mod' in skip. Did you mean 'mode'?"),
        ('skip = [{ mode = "exprot.*", reason = "r" }]', "'exprot.*' matches no mode"),
        ('skip = [{ mode = "compile.inductr", reason = "r" }]', "Did you mean 'compile.inductor'?"),
        ('skip = [{ torch = "2.4", reason = "r" }]', "'2.4' is not a version specifier"),
        ('ignore = [{ check = "crash", reason = "r" }]', "crash cannot be ignored"),
        ("expect.ouput = 1", "Did you mean 'output'?"),
        ('timeout = "5"', "a.py:5: timeout: expected number, got string"),
        ('memory = "lots"', 'Write it like "4GiB"'),
        ('tags = ["skip"]', "'skip' cannot be a tag"),
        ('config.inductr.x = 1', "Write dynamo.NAME"),
        ('issue = "127697"', "neither owner/repo#N nor a URL"),
        ("grad = False", "a.py:5: the header is not valid TOML"),
        ("grad =\u00a0true", "a.py:5: the header is not valid TOML: Invalid value at U+00A0 NO-BREAK SPACE."),
        ("tags = [\u201cslow\u201d]", "at U+201C LEFT DOUBLE QUOTATION MARK."),
        ('dependencies = ["x"]', "belongs above [tool.torchcase]"),
    ],
)  # fmt: skip
def test_a_mistake_gets_its_line_and_a_next_step(project, header, message):
    with pytest.raises(UserError) as error:
        read(project, case_text(header=header))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("# /// script", "# // script"),
        ("# /// script", "#/// script"),
        ("# ///\n", ""),
        ("[tool.torchcase]", "[tool.torchase]"),
        ("[tool.torchcase]", "[torchcase]"),
        ("# [tool.torchcase]\n", ""),
        ("['eager']", "['egaer']"),
    ],
)
def test_a_mistyped_header_is_never_taken_for_none(project, right, wrong):
    with pytest.raises(UserError, match=r"a\.py:\d+: "):
        read(project, case_text().replace(right, wrong))


def test_a_case_builds_on_the_projects_defaults(project):
    project.write("pyproject.toml", "[tool.torchcase]\ntimeout = 9\ngrad = false\nenv = { A = 'a', B = 'b' }")
    header = read(project, case_text(header="timeout = 5\nenv.B = 'own'")).header
    assert (header.timeout, header.grad, header.env) == (5, False, {"A": "a", "B": "own"})


def test_a_mistyped_setting_gets_its_line(project):
    project.write("pyproject.toml", "[project]\npath = 1\n[tool.torchcase]\npath = ['x']")
    with pytest.raises(UserError, match=r"pyproject\.toml:4: unknown key 'path'\. Did you mean 'paths'"):
        load_project(project.root, check_names())


@pytest.mark.parametrize(
    ("selector", "applies"),
    [
        ({"torch": ">=2.8"}, True),
        ({"torch": "<2.8"}, False),
        ({"mode": "compile.*", "device": "cuda"}, True),
        ({"mode": "compile.*", "device": "cpu"}, False),
        ({"package": "Pyro_PPL<=1.9.2"}, True),
        ({"package": "pyro-ppl>2"}, False),
        ({"package": "absent"}, False),
    ],
)
def test_selectors(selector, applies):
    target = Target("compile.inductor", "cuda:1", "2.8.0a0+git1234", {"pyro-ppl": "1.9.2"})
    assert Selector(**selector).applies_to(target) == applies
