"""Converts a bug report to a script case by running each step in order, or says what stands in the way."""

import ast
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchcase.author.new.code.imports import add_missing_names
from torchcase.author.new.code.listing import CodeListing, Located, Note, lines_of
from torchcase.author.new.edits.devices import use_cell_device
from torchcase.author.new.edits.environment import pass_arguments, variables_of
from torchcase.author.new.edits.expected_errors import suppress_expected_errors
from torchcase.author.new.edits.loose_methods import give_methods_a_class
from torchcase.author.new.edits.optional_packages import avoid_optional_packages
from torchcase.author.new.edits.uncalled_tests import call_tests
from torchcase.author.new.extract.blocks import ReportParts, split_report
from torchcase.author.new.extract.joining import join
from torchcase.author.new.extract.programs import ReportedProgram, find_programs
from torchcase.author.new.extract.prose import blame_score, read_description
from torchcase.author.new.header.budgets import choose_budgets
from torchcase.author.new.header.case_text import case_text
from torchcase.author.new.header.subject import eager_note, subject_of, uses_torch
from torchcase.author.new.report import BugReport
from torchcase.case.declaration import SCRIPT_MODES
from torchcase.modes.families.compile import TRITON
from torchcase_reports.collector import collector_paused
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER

_MAX_NOTES = 40


@dataclass(frozen=True)
class Conversion:
    """The text of a new case, and what the user should check in it."""

    text: str
    # Each starts with the report's name and a line number.
    notes: tuple[str, ...]


def convert(report: BugReport, pick: int = 1) -> Conversion:
    """Convert a report. `pick` chooses among its programs, counting from the likeliest to be the bug."""
    try:
        with collector_paused(), warnings.catch_warnings(action="ignore"):
            return _convert(report, pick)
    except RecursionError:
        raise UserError(f"{report.name}: its code is nested too deeply to convert. Shorten it.") from None
    except SyntaxError as error:
        cause = f"its code does not fit together as one script ({error.msg})"
        raise UserError(f"{report.name}: {cause}. Save the reproducer alone, and convert that.") from None


def _convert(report: BugReport, pick: int) -> Conversion:
    parts = split_report(report.text)
    programs, notes = find_programs(parts)
    if not programs:
        raise _refusal(report, parts, notes)
    chosen = programs[pick - 1] if 1 <= pick <= len(programs) else programs[0]
    listing = join(chosen, parts.blocks)
    description = read_description(parts, report.title)
    subject = subject_of(listing, description, parts)
    may_lack_the_reproducer = parts.problems or subject is None
    if not listing.names.sites and may_lack_the_reproducer:
        raise _refusal(report, parts, notes, uses_torch(listing))
    # The reproducer has a syntax error, and all that is left is the code that the reporter says works.
    is_control = chosen.main_block is not None and blame_score(parts, chosen.main_block) < 0
    if parts.problems and pick == 1 and is_control:
        raise _refusal(report, parts, notes)
    notes += _choices(report, programs, pick, listing)
    variables, copied = variables_of(listing, parts)
    device_name = listing.names.unused("DEVICE")

    is_eager = subject == "eager"
    # In a report about eager, the exception is the bug.
    listing, suppressed = (listing, []) if is_eager else suppress_expected_errors(listing, parts)
    listing, called = call_tests(give_methods_a_class(listing), device_name)
    budgets, budgeted = choose_budgets(description, listing, parts, is_eager)
    device_choice = use_cell_device(listing, device_name)
    listing, undefined = add_missing_names(device_choice.listing, device_name)
    listing, passed = pass_arguments(listing, parts)

    emulating = [*SCRIPT_MODES, TRITON.name] if device_choice.can_emulate else []
    keys = {
        "issue": report.issue,
        "script": True,
        "modes": [EAGER] if is_eager else emulating,
        "devices": device_choice.devices,
        "env": variables,
    }
    header = {key: value for key, value in keys.items() if value} | budgets
    text, imported = case_text(avoid_optional_packages(listing), description.title, header)
    # Only compiling finds a stray `await` or `nonlocal`. Nothing is run.
    compile(text, "case", "exec", dont_inherit=True)
    if is_eager:
        notes.append(eager_note(listing))
    # The most important come first, since only so many are shown.
    notes = [*undefined, *imported, *notes, *parts.problems, *copied, *passed, *budgeted]
    notes += [*device_choice.notes, *suppressed, *called, *parts.notes]
    return Conversion(text, _located(report, notes))


def _choices(
    report: BugReport, programs: Sequence[ReportedProgram], pick: int, listing: CodeListing
) -> list[Note]:
    """Check `--pick`, and point out the report's other programs."""
    is_too_high = pick > len(programs) and not _compiles_several_things(listing)
    if pick < 1 or is_too_high:
        raise UserError(f"--pick {pick}: the programs in {report.name} count from 1 to {len(programs)}.")
    if pick > len(programs):
        text = f"the case keeps all that this compiles, so --pick {pick} changes nothing"
        return [Note(programs[0].line, text)]
    return [
        Note(program.line, f"the report has another program here: --pick {number} converts that")
        for number, program in enumerate(programs, 1)
        if number != pick
    ]


def _compiles_several_things(listing: CodeListing) -> bool:
    names = listing.names
    repeaters: list[Located] = [
        *names.every(ast.For),
        *names.every(ast.FunctionDef),
        *names.every(ast.ListComp),
    ]
    is_repeated = any(site.lineno in lines_of(node) for node in repeaters for site in names.sites)
    return len(names.sites) > 1 or is_repeated


def _refusal(
    report: BugReport, parts: ReportParts, left_out: Sequence[Note], has_torch: bool = False
) -> UserError:
    if parts.problems:
        return UserError("\n".join(_located(report, parts.problems)))
    missing = "code that uses torch" if parts.blocks else "Python code"
    if has_torch:
        missing = "call of torch.compile or torch.export, of which the report speaks,"
    advice = "Add the reproducer, or start from `torchcase new PATH`."
    message = f"{report.name}: found no {missing} in it. {advice}"
    return UserError("\n".join((message, *_located(report, left_out))))


def _located(report: BugReport, notes: Iterable[Note]) -> tuple[str, ...]:
    """Format the first few notes as `REPORT:LINE: text`, in the order of their lines."""
    shown = sorted([*dict.fromkeys(notes)][:_MAX_NOTES])
    return tuple(f"{report.name}:{note.line}: {note.text}." for note in shown)
