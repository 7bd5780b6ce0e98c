"""What a cell says that it is doing, and where its time is booked."""

import re
import types

from torchcase.execute import activity
from torchcase.execute.activity import Activity, ActivityClock, Phase


def test_a_cell_is_quiet_for_ten_seconds_and_then_says_each_activity(monkeypatch):
    now, said = [0], []
    monkeypatch.setattr(activity, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    clock = ActivityClock(lambda *what: said.append(what))

    def run(purpose, loading, running):
        with clock.running(purpose):
            for phase in [Phase.LOADING] * loading + [Phase.RUNNING] * running + [Phase.ENDED]:
                clock.saw(phase)
                now[0] += 1

    run(Activity.COMPILING, 4, 40)
    run(Activity.ROUNDING, 2, 3)
    assert said == [(Activity.COMPILING, 10), (Activity.COMPILING, 40), (Activity.ROUNDING, 45)]
    assert clock.seconds() == {
        Activity.BUILDING: 4,
        Activity.COMPILING: 40,
        Activity.ROUNDING: 5,
        Activity.COMPARING: 2,
    }


def test_durations_says_where_the_time_went(project):
    project.add(
        "a", "import time\ntime.sleep(0.5)\nmodel = torch.sin\nargs = (torch.ones(2),)", modes=("eager",)
    )
    run = project.run("--device", "cpu", "--durations")
    assert run.cell("a").activity_seconds[Activity.BUILDING] > 0.25
    assert "s  building the program" in run.output and "s  cases/a.py  eager" in run.output


def test_a_slow_cell_says_what_it_is_doing(project, monkeypatch):
    monkeypatch.setattr("torchcase.execute.activity._QUIET_SECONDS", 0)
    project.add("slow", "import time\ndef model():\n    time.sleep(2.5)")
    run = project.run("--device", "cpu")
    assert re.search(r"cases/slow.py::eager-cpu, \d+ s: running eager", run.output)
