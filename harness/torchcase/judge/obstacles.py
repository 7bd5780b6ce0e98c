"""Finds the reasons why a cell ends without findings to judge: it is skipped, unsupported or an error."""

import re
from dataclasses import dataclass

from packaging.requirements import Requirement

from torchcase.case.declaration import Case, device_type, is_satisfied
from torchcase.judge.checker import Checker
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.scripts import eager_script
from torchcase.judge.scripts.endings import before_any_site
from torchcase.plan.cells import Planned
from torchcase.plan.requirements import Required
from torchcase.worker.protocol.answer import SetupError
from torchcase_reports.formats.results import NO_SITE, Verdict
from torchcase_reports.settings.tables import find_line

# Integer division by zero, flex attention's backward pass, and a pointwise `associative_scan`.
_ONLY_ON_THE_CPU = re.compile(r"^ZeroDivisionError$|does not support .* on CPU|need to be on CUDA")


@dataclass(frozen=True)
class Obstacle:
    """Why a cell ends early. Its fields go into the `Cell` as they are."""

    verdict: Verdict
    reason: str
    # The machine is at fault, and not the case.
    broken_environment: bool = False
    no_reference: bool = False
    # What the process printed, where that may explain it.
    output: str = ""


def broken(reason: str) -> Obstacle:
    return Obstacle("error", reason, broken_environment=True)


def unsupported(reason: str, is_required: bool) -> Obstacle:
    return Obstacle("unsupported", reason, broken_environment=is_required)


def before_running(planned: Planned, checker: Checker, required: Required) -> Obstacle | None:
    machine, target = checker.runs.machine, checker.target(planned.mode)
    case, interpreter = planned.case, machine.info(planned.interpreter)
    if interpreter.error:
        executable = planned.interpreter.executable
        return broken(f"{executable}: {interpreter.error}. Check it with `torchcase doctor`.")
    if skip := next((entry for entry in case.header.skip if entry.applies_to(target)), None):
        return Obstacle("skipped", skip.reason)
    if case.is_eager_script and not planned.mode.is_eager:
        return Obstacle("skipped", "the script is about eager alone")
    if planned.mode.emulates_gpu and planned.device != "cpu":
        reason = f"{planned.mode.name} runs on the CPU. On {planned.device}, use compile.inductor"
        return unsupported(reason, required.has_mode(planned.mode.name))
    device = machine.info(planned.interpreter, planned.device)
    if device.error:
        return Obstacle("error", _located(SetupError(device.error, header_word=planned.device), case))
    if device.unsupported:
        return unsupported(device.unsupported, required.has_device(planned.device))
    if (ranks := case.header.ranks or 0) > 1 and planned.device != "cpu":
        count = 1 if ":" in planned.device else device.device_count
        if count < ranks:
            reason = f"{ranks} ranks need {ranks} {device_type(planned.device)} devices, and have {count}"
            # `--require cuda` asks for one GPU, and not for as many as any case could use.
            return unsupported(reason, is_required=False)
    python = interpreter.python
    versions = {"python_full_version": python, "python_version": python.rpartition(".")[0]}
    for text in case.dependencies:
        marker = Requirement(text).marker
        if (marker is None or marker.evaluate(versions)) and not is_satisfied(text, target.packages):
            return unsupported(f"{text} is not installed", required.has_dependencies)
    return None


def in_answer(planned: Planned, checked: CheckedRun, required: Required) -> Obstacle | None:
    observation, answer = checked.observation, checked.observation.answer
    if answer.setup_error:
        reason = _located(answer.setup_error, planned.case) + _advice_for_a_plain_script(planned.case)
        return Obstacle("error", reason, output=observation.output)
    if answer.lacks_device:
        return broken(f"{planned.device} was there when the run began, and now {answer.unsupported}")
    if answer.declared.misfit and planned.case.header.expect.raises not in ("TypeError", "Exception"):
        reason = f"{planned.case.name}: {answer.declared.misfit}. Correct `args`, `kwargs` or `calls`."
        return Obstacle("error", reason + _advice_for_a_plain_script(planned.case))
    if answer.unsupported and not checked.outcome.differences:
        return unsupported(answer.unsupported, required.has_mode(planned.mode.name))
    if checked.outcome.setup_error:
        return Obstacle("error", checked.outcome.setup_error)
    if obstacle := _without_site(planned, checked):
        return obstacle
    if not answer.process.reached_device and not checked.outcome.differences:
        if planned.case.suite:
            return Obstacle("skipped", f"the test puts no tensor on {planned.device}")
        advice = 'If the case is for the CPU only, set devices = ["cpu"].'
        return Obstacle("error", f"{planned.case.name}: no tensor reached {planned.device}. {advice}")
    return None


def in_reference(planned: Planned, checker: Checker, required: Required) -> Obstacle | None:
    """Refuses an emulated GPU where eager on the CPU raises what it would not raise on a GPU."""
    if not planned.mode.emulates_gpu:
        return None
    eager = checker.reference.answer
    for error in filter(None, (eager.raised, *(call.raised for call in eager.calls))):
        if _ONLY_ON_THE_CPU.search(error.summary):
            reason = f"eager refuses this on the CPU, and would not on a GPU: {error.summary}"
            return unsupported(reason, required.has_mode(planned.mode.name))
    return None


def _without_site(planned: Planned, checked: CheckedRun) -> Obstacle | None:
    case, answer, differences = planned.case, checked.observation.answer, checked.outcome.differences
    record, ending = answer.script, answer.raised
    if not checked.observation.completed:
        return None
    if record is None:
        if planned.mode.recipe.as_written and not answer.sites:
            return Obstacle(
                "error", f"{case.name}: it compiles nothing itself. Choose a mode such as compile.inductor."
            )
        return None
    if record.skipped and not differences:
        return Obstacle("skipped", record.skipped)
    if case.suite:
        return None if record.met_site or differences else Obstacle("skipped", NO_SITE)
    if case.is_eager_script:
        mistake = eager_script.mistake(case, answer)
        return Obstacle("error", mistake, output=checked.observation.output) if mistake else None
    if ending and planned.mode.is_eager and before_any_site(checked.observation):
        reason = f"the script fails before any site, with {ending.name}: {ending.summary}".rstrip(": ")
        return Obstacle(
            "error",
            f"{ending.line or case.name}: {reason}\n{ending.traceback}".strip()
            + ("" if record.met_site else f"\n{eager_script.ADVICE}"),
            output=checked.observation.output,
        )
    if not (record.met_site or differences):
        reason = f"the script reaches no site: it neither compiles nor exports. {eager_script.ADVICE}"
        return Obstacle("error", f"{case.name}: {reason}", output=checked.observation.output)
    return None


def _advice_for_a_plain_script(case: Case) -> str:
    if case.header_lines or case.suite:
        return ""
    header = ("/// script", "[tool.torchcase]", "script = true", "///")
    advice = "The file has no header. To run it from top to bottom as a script, start it with:"
    return "\n".join(("", advice, *(f"# {line}" for line in header)))


def _located(error: SetupError, case: Case) -> str:
    line = error.line
    if error.header_word and any(error.header_word in text for text in case.header_lines.values()):
        line = find_line(case.header_lines, error.header_word)
    return f"{case.name}:{line}: {error.message}" if line else f"{case.name}: {error.message}"
