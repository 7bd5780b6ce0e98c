"""The tables that close a run in the terminal."""

from torchcase.modes import listed_modes
from torchcase.show.grid import closing_tables
from torchcase_reports.formats.results import Cell, Results

LONG = "cases/" + "a_long_name/" * 8 + "[bold]bug.py"


def lines(cells, verbose=False):
    return [line.plain for line in closing_tables(Results(1, tuple(cells)), verbose)]


def library(*further):
    return [
        *(
            Cell(f"cases/{index}.py", mode, "cpu", "2.13.0", "pass")
            for index, mode in enumerate(listed_modes())
        ),
        *further,
    ]


def test_a_small_run_shows_every_cell_with_failures_first():
    cells = [
        Cell("a.py", "eager", "cpu", "2.13.0", "pass"),
        Cell("b.py", "compile.eager", "cpu", "2.13.0", "fail"),
    ]
    assert [line.split() for line in lines(cells)[-2:]] == [["b.py", "-", "FAIL"], ["a.py", "pass", "-"]]


def test_a_large_run_fits_80_columns_and_leads_with_what_needs_attention():
    warned = Cell("cases/quiet.py", "compile.eager", "cpu", "2.13.0", "pass", warnings=("no graph",))
    shown = lines(library(warned, *(Cell(LONG, mode, "cpu", "2.13.0", "fail") for mode in listed_modes())))
    assert max(map(len, shown)) <= 80
    assert [line.split()[0] for line in shown if "cases/" in line] == ["FAIL", "pass!"]
    assert shown[2].startswith("FAIL") and shown[-1] == "-v shows every cell"


def test_verbose_shows_every_cell_and_a_name_stays_text():
    shown = "\n".join(lines(library(Cell(LONG, "eager", "cpu", "2.13.0", "known")), verbose=True))
    assert shown.count("pass") == len(listed_modes()) and LONG in shown


def test_a_device_on_which_nothing_ran_has_no_table():
    assert lines([Cell("a.py", "eager", "cuda", "2.13.0", "unsupported")]) == []
