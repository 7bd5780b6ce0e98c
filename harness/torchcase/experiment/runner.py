"""Runs experiments on one cell, in this process, and judges each."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from torchcase.checks.base.words import fingerprint
from torchcase.execute.observation import Observation
from torchcase.experiment.processes import saved_case
from torchcase.experiment.question import Experiment, Goal, Result
from torchcase.judge.checker import Checker
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.runs import Runs
from torchcase.judge.verdict.causes import causes
from torchcase.modes import stage_before
from torchcase.worker.protocol.exploring import Transcript
from torchcase_reports.formats.fingerprint import without_own_words


class Runner:
    """Runs experiments beside the cell whose `runs` it is given. Those that can share eager's runs do."""

    def __init__(self, runs: Runs, goal: Goal, folder: Path | None = None) -> None:
        self._runs = runs
        self._goal = goal
        # Where other source is saved. Without one, only the cell's own program can be run.
        self._folder = folder

    def run(self, experiment: Experiment) -> Result:
        mode, checker = experiment.mode, self.checker(experiment)
        refusal = self._refusal(checker.reference)
        # An experiment in eager may be looking for an exception, but never for one that its inputs cause.
        needs_reference = not mode.is_eager or bool(experiment.variant.inputs)
        if checker.reference.answer.setup_error or (
            needs_reference and (refusal or not checker.has_reference)
        ):
            return Result("invalid", refusal=refusal)
        checked = checker.check(mode)
        findings = tuple(map(fingerprint, checked.outcome.differences))
        earlier = stage_before(mode) if self._goal.starts_in_mode else None
        is_same = self.shows(checked) and not (earlier and self.shows(checker.check_stage(earlier, of=mode)))
        return Result(
            "same" if is_same else "another" if findings else "clean",
            findings,
            checked.stopped_early,
            refusal,
            checked.observation.answer.operator_range,
        )

    def shows(self, checked: CheckedRun) -> bool:
        """Says whether the run has the goal's finding."""
        goal, differences = self._goal, checked.outcome.differences
        # In another program, what merely follows from a second fault could pass for the first.
        candidates = causes(differences) if goal.scope == "kind" else differences
        return any(
            goal.is_met_by(fingerprint(found)) and (goal.config is None or goal.config >= set(found.config))
            for found in candidates
        )

    def transcript(self, experiment: Experiment) -> Transcript:
        """Records the functions that the program calls, or in a compiled mode its graphs, as source."""
        return self.checker(experiment).runs.transcript(experiment.mode)

    def checker(self, experiment: Experiment) -> Checker:
        runs = self._runs
        if experiment.source is not None:
            assert self._folder is not None
            case = saved_case(experiment.source, self._folder)
            timeout = min(case.header.timeout, runs.case.header.timeout)
            header = structs.replace(case.header, timeout=timeout)
            case = replace(case, header=header, interprets_triton=runs.case.interprets_triton)
            runs = Runs(runs.machine, case, runs.interpreter, runs.device)
        return Checker(runs.varied(experiment.variant))

    def _refusal(self, eager: Observation) -> str:
        if error := eager.answer.setup_error:
            return error.message
        new = (text for key, text in exceptions_in(eager).items() if key not in self._goal.eager_raises)
        return next(new, "")


def exceptions_in(eager: Observation) -> dict[str, str]:
    """Returns each exception with its traceback, under a key that it keeps when the program is changed."""
    errors = {
        f"{one.type}: {without_own_words(one.summary)}": one
        for call in eager.answer.calls
        if (one := call.raised)
    }
    # A script that catches an error must go on catching it.
    if ending := eager.answer.raised:
        errors[f"uncaught {ending.type}"] = ending
    return {key: f"{one.name}: {one.summary}\n{one.traceback}" for key, one in errors.items()}
