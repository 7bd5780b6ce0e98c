"""The graph breaks, recompiles and costs that real compiles record."""

import textwrap

import pytest

LIBRARY = """import torch

TAG = "a"

class Net(torch.nn.Module):
    def scaled(self, x):
        return x * len(TAG + "z")

    def forward(self, x):
        x = self.scaled(x.sin())
        print(  # A comment, and a line break.
            "x"
        )
        return x + 1
"""
BODY = """
    import library
    model = library.Net()
    def calls():
        for library.TAG in ("a", "b", "c"):
            yield (torch.ones(2),)
"""
RELEASES = [None, *(pytest.param(one, marks=pytest.mark.releases) for one in ("2.1.2", "2.6.0"))]


@pytest.mark.parametrize("release", RELEASES)
def test_each_event_has_its_reason_and_the_users_line(project, release_python, release):
    project.write("library.py", LIBRARY)
    project.add("a", BODY, "max_recompiles = 5", ["compile.eager"])
    chosen = ("--python", release_python(release)) if release else ()
    log = project.run("--device", "cpu", *chosen).cell("a", "compile.eager").graph_log
    graph_break, *recompiles = log.events
    assert (graph_break.file, graph_break.function, graph_break.statement) == (
        "library.py",
        "Net.forward",
        "print('x')",
    )
    assert graph_break.line in range(11, 14) and "print" in graph_break.reason
    # This release does not keep the line that made a guard, so the function stands in.
    blamed = ("library.py:9", "Net.forward") if release == "2.6.0" else ("library.py:7", "Net.scaled")
    assert [(one.kind, one.where, one.function) for one in recompiles] == [("recompile", *blamed)]
    assert "TAG" in recompiles[0].reason and log.count("recompile") == 2
    assert (list(log.calls.values()), log.budgets) == ([3], {"max_recompiles": 5})


def test_an_event_in_a_dependency_names_the_projects_line_too(project):
    project.write("site-packages/library.py", LIBRARY)
    project.write("own.py", "import library\nnet = library.Net()\ndef run(x):\n    return net(x + 1) * 2\n")
    body = (
        "import sys\nsys.path.append('site-packages')\nimport own\n"
        + textwrap.dedent(BODY)
        + "model = own.run"
    )
    project.add("a", body, modes=["compile.eager"])
    events = project.run("--device", "cpu").cell("a", "compile.eager").graph_log.events
    assert [(one.where, one.caller) for one in events] == [
        ("library.py:11", "own.py:4"),
        ("library.py:7", "own.py:4"),
    ]


def test_a_break_counts_its_paths_and_knows_its_loop_and_its_program(project):
    body = """
        def checked(v):
            if v.sum() > 0 and v.max() > 0:
                return v * 2
        def twice(v):
            v = checked(v + 1)
            return checked(v + 1)
        def looping(v):
            for _ in range(2):
                v = v + 1
                print(end="")
            return v
        for function in (twice, looping):
            torch.compile(function, backend="eager")(torch.ones(2))
    """
    project.add("a", body, "script = true", ["as_written"])
    cell = project.run("--device", "cpu").cell("a", "as_written")
    assert (cell.graph_breaks, cell.graph_log.programs) == (2, ("twice", "looping"))
    events = {one.function: (one.count, one.in_loop, one.met_in) for one in cell.graph_log.events}
    assert events == {"checked": (2, False, ("twice",)), "looping": (1, True, ("looping",))}


def test_each_mode_that_compiles_records_its_cost(project):
    project.add("a", modes=["eager", "compile.eager", "compile.inductor", "export.nonstrict"])
    eager, *others = project.run("--device", "cpu").results.cells
    assert eager.cost is None
    assert [(cell.cost.nodes, cell.cost.kernels) for cell in others] == [(1, 0), (1, 1), (1, 0)]
    assert all(cell.cost.memory > 50 for cell in others) and others[1].cost.seconds > 0
