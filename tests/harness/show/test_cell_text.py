"""A program's own text in the terminal."""

from torchcase.show.cell_text import printable


def test_a_programs_text_cannot_steer_a_terminal_or_a_runner():
    assert printable("\x1b[2J\n  ::error::x") == "\\x1b[2J\n  \\::error::x"
