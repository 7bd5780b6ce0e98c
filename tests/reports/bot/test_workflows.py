"""The workflows that `init` writes, executed, and a pull request's life on their results."""

import io
import json
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import version
from itertools import count
from types import SimpleNamespace

import pytest

from checkout import REPOSITORY
from reports.bot.bot_driver import GREEN, NEW, PENDING, comment_event, run_event
from reports.bot.bot_tools import PROGRAMS, assert_linters_pass, require
from reports.bot.github_server import READ_ONLY_TOKEN, TOKEN
from reports.bot.github_world import CATCH_UP, NIGHTLY, REPO, named
from reports.bot.workflow_runner import Runner, git
from reports.bot.workflow_syntax import expand, load
from torchcase.cli import main

CASE = '''"""Doubling doubles."""

# /// script
# [tool.torchcase]
# modes = ["eager"]
# tags = ["quick"]
# expect = { output = 6 }
# ///
import widgets


def model():
    print("::error::printed by the case")
    return widgets.double(3)
'''
SETTINGS = """
[tool.torchcase.ciflow.default]
tags = ["quick"]
[tool.torchcase.ciflow.slow]
tags = ["slow"]
[tool.torchcase.bot.merge]
enabled = true
"""
RUN_IDS = count(1)
BOT_WORKFLOWS = ("torchcase-bot.yml", CATCH_UP)


def commit(root, message, files):
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    git(root, "add", "--all")
    git(root, "commit", "--message", message)
    return git(root, "rev-parse", "HEAD")


def merge_commit(root, head):
    """As GitHub makes one for a pull request."""
    git(root, "checkout", "--detach", "main")
    git(root, "merge", "--no-ff", "--no-edit", head)
    return git(root, "rev-parse", "HEAD")


def environment_with_torch(folder):
    """Sees this one's packages, as on a runner that has torch, but not its editable torchcase."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "outer.pth").write_text("\n".join(path for path in sys.path if path.endswith("site-packages")))
    # uv reads no `.pth` file, and must find nothing to fetch.
    facts = site / f"torch-{version('torch')}.dist-info"
    facts.mkdir()
    (facts / "METADATA").write_text(f"Metadata-Version: 2.1\nName: torch\nVersion: {version('torch')}\n")
    return folder


def run_job(project, workflow, job, event_name, sha, event, token=READ_ONLY_TOKEN, **contexts):
    github = {"event_name": event_name, "sha": sha, "event": event, "token": token, "run_attempt": 1}
    environment = {"GITHUB_API_URL": project.url, "GITHUB_REPOSITORY": REPO}
    contexts["inputs"] = event.get("inputs", {})
    return project.runner.run(workflow, job, github | {"run_id": next(RUN_IDS)}, environment, **contexts)


def pull_event(head, action="synchronize", **fields):
    return {"action": action, "pull_request": {"number": 1, "head": {"sha": head}}, **fields}


def run_cases(project, event_name, sha, event):
    plan = run_job(project, "torchcase.yml", "plan", event_name, sha, event)
    assert not plan.failed, plan.log
    (entry,) = json.loads(plan.outputs["matrix"])["include"]
    outcome = run_job(project, "torchcase.yml", "cases", event_name, sha, event, matrix=entry)
    assert outcome.artifacts, outcome.log
    return SimpleNamespace(job=entry["name"], **vars(outcome))


def results_of(outcome):
    (archive,) = outcome.artifacts.values()
    return json.loads(zipfile.ZipFile(io.BytesIO(archive)).read("results.json"))


@pytest.fixture(scope="module")
def project(server, tmp_path_factory):
    """A repository whose pull request breaks a case and then mends it, with the workflow's run for each."""
    folder = tmp_path_factory.mktemp("workflows")
    root = folder / "origin"
    (root / "vendor").mkdir(parents=True)
    git(root, "init", "--initial-branch=main")
    git(root, "config", "uploadpack.allowAnySHA1InWant", "true")
    bare = folder / "bare"
    venv.create(bare, symlinks=True, with_pip=True)
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", root / "vendor"]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    (wheel,) = (root / "vendor").iterdir()

    slow = CASE.replace('"quick"', '"slow"')
    files = {"widgets.py": "def double(x):\n    return 2 * x\n", "pyproject.toml": SETTINGS}
    commit(root, "Start", files | {"cases/double.py": CASE, "cases/slow.py": slow})
    assert main(["init", str(root), "--source", str(wheel)]) == 0
    fork_point = commit(root, "Add torchcase", {})
    trunk = commit(root, "Move on", {"README.md": "Widgets"})
    git(root, "checkout", "-b", "change", fork_point)
    broken = commit(root, "Break it", {"widgets.py": "def double(x):\n    return x * x\n"})
    mended = commit(root, "Mend it", {"widgets.py": "def double(x):\n    return x + x\n"})

    pythons = {"false": bare, "true": environment_with_torch(folder / "with-torch")}
    made = SimpleNamespace(root=root, bare=bare, url=server.url, trunk=trunk, broken=broken, mended=mended)
    made.fork_point = fork_point
    made.runner = Runner(folder, root, pythons)
    server.reset()
    pull = server.world.open_pull()
    made.on_trunk = run_cases(made, "push", trunk, {})
    made.red = run_cases(made, "pull_request", merge_commit(root, broken), pull_event(broken))
    # The event does not have this label, as when the bot has added it and run the workflow again.
    pull["labels"] = named(["ciflow/slow"])
    made.green = run_cases(made, "pull_request", merge_commit(root, mended), pull_event(mended))
    return made


def finish(world, run, outcome):
    for name, archive in outcome.artifacts.items():
        world.upload(run, name, archive)
    return world.finish(run, job=outcome.job, conclusion="failure" if outcome.failed else "success")


@pytest.mark.parametrize("fork", [False, True], ids=["branch", "fork"])
def test_a_pull_requests_whole_life(project, bot, world, fork):
    bot.configure((project.root / "pyproject.toml").read_text())
    world.land("Move on", project.trunk)
    finish(world, world.start(jobs=[project.on_trunk.job]), project.on_trunk)
    author = "ann" if fork else "wren"
    pull = world.open_pull(author, fork=fork)
    seen = []
    for head, outcome in ((project.broken, project.red), (project.mended, project.green)):
        world.push(pull, sha=head)
        run = world.start(pull, [outcome.job])
        bot.on_run(run)
        seen.append((world.headline(pull), world.check(pull)))
        bot.on_run(finish(world, run, outcome))
        seen.append((world.headline(pull), world.check(pull)))
        bot.tell(pull, author, "merge")
        assert "needs an approval" in world.replies(pull)[-1]
    pending = (PENDING, "in_progress")
    assert seen == [pending, (f"{NEW}, 1 Changed Result", "failure"), pending, (GREEN, "success")]

    world.approve(pull)
    bot.tell(pull, author, "merge")
    assert world.replies(pull)[-1].startswith(f"### Merged\n\n{project.mended}")
    assert [run["head_sha"] for run in world.dispatched()] == [pull["merge_commit_sha"]]


def test_the_job_records_the_head_and_the_merge_commits_base_parent(project):
    recorded = [results_of(outcome) for outcome in (project.on_trunk, project.red)]
    assert [(one["commit"], one.get("base_commit")) for one in recorded] == [
        (project.trunk, None),
        (project.broken, project.trunk),
    ]


def test_labels_select_the_cases_and_the_trunk_runs_them_all(project):
    outcomes = (project.red, project.green, project.on_trunk)
    both = ["cases/double.py", "cases/slow.py"]
    assert [[cell["case"] for cell in results_of(one)["cells"]] for one in outcomes] == [both[:1], both, both]


def test_a_failing_job_uploads_summarizes_and_annotates(project):
    assert (project.red.failed, project.green.failed) == (True, False)
    assert "cases/double.py" in project.red.summary
    before, _, rest = project.red.log.partition("::stop-commands::")
    key, _, rest = rest.partition("\n")
    commands = [line for line in (before + rest.partition(f"::{key}::")[2]).splitlines() if line[:2] == "::"]
    (annotation,) = commands
    assert annotation.startswith("::error file=cases/double.py,line=12,title=")


def test_the_kernel_cache_is_kept_between_runs_even_failed_ones(project):
    assert [project.on_trunk.restored, project.red.restored, project.green.restored] == [
        "",
        *list(project.runner.cache)[:2],
    ]


def test_a_gpu_job_fails_where_there_is_no_gpu(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    entry = {"name": "cases (cuda)", "artifact": "torchcase-cases-cuda", "device": "cuda", "flows": "default"}
    outcome = run_job(project, "torchcase.yml", "cases", "push", project.trunk, {}, matrix=entry)
    assert outcome.failed
    assert all(cell["broken_environment"] for cell in results_of(outcome)["cells"])


def test_the_bots_job_works_with_only_the_shipped_list(project, world):
    world.land("Move on", project.trunk)
    finish(world, world.start(), project.on_trunk)
    pull = world.open_pull("ann", fork=True)
    world.push(pull, sha=project.broken)
    run = finish(world, world.start(pull), project.red)
    comment = world.say(pull, "ann", "@torchcase help")
    for name, event in (("workflow_run", run_event(run)), ("issue_comment", comment_event(world, comment))):
        outcome = run_job(project, "torchcase-bot.yml", "bot", name, project.trunk, event, TOKEN)
        assert not outcome.failed, outcome.log
        assert TOKEN not in outcome.log
    assert world.headline(pull) == f"{NEW}, 1 Changed Result"
    assert "| Command |" in world.replies(pull)[0]
    installed = {path.name.lower() for path in project.bare.glob("lib/python*/site-packages/*")}
    assert "github" in installed and not installed & {"torch", "numpy", "pytest"}


def test_init_and_report_work_from_the_wheel_without_torch(project, tmp_path):
    torchcase = project.bare / "bin/torchcase"
    subprocess.run([torchcase, "init", tmp_path, "--source", "."], check=True, capture_output=True)
    for name in (
        "actions/torchcase-install/action.yml",
        "actions/torchcase-run/action.yml",
        "workflows/torchcase.yml",
    ):
        assert (tmp_path / ".github" / name).read_text() == (REPOSITORY / ".github" / name).read_text()
    (tmp_path / "results.json").write_text(json.dumps(results_of(project.green)))
    page = subprocess.run(
        [torchcase, "report", "results.json", "--format=html"], cwd=tmp_path, capture_output=True
    )
    assert (page.returncode, page.stderr) == (0, b"")


def test_a_dispatch_tests_the_earlier_commit_that_it_is_given(project):
    event = {"inputs": {"commit": project.fork_point}}
    entry = {"name": "cases (cpu)", "artifact": "torchcase-cases-cpu", "device": "cpu", "flows": "default"}
    outcome = run_job(
        project, "torchcase.yml", "cases", "workflow_dispatch", project.broken, event, matrix=entry
    )
    assert (outcome.failed, results_of(outcome)["commit"]) == (False, project.fork_point)


@pytest.mark.parametrize(("state", "calls"), [("active", 2), ("disabled_manually", 3)])
def test_the_nightly_starts_the_cases_and_wakes_the_schedule(tmp_path, github, world, state, calls):
    world.schedules[CATCH_UP] = state
    context = {"event_name": "schedule", "event": {}, "token": TOKEN, "ref_name": "main"}
    environment = {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": REPO}
    outcome = Runner(tmp_path, REPOSITORY, {}).run(NIGHTLY, "start", context, environment)
    assert not outcome.failed, outcome.log
    assert ([run["head_branch"] for run in world.dispatched()], len(github.calls)) == (["main"], calls)
    assert world.schedules[CATCH_UP] == "active"


def test_the_schedule_has_the_same_rights_and_steps_as_the_bot():
    bot, catch_up = (load(REPOSITORY / ".github/workflows" / name)["jobs"]["bot"] for name in BOT_WORKFLOWS)
    catch_up["steps"][-1]["name"] = bot["steps"][-1]["name"]
    assert (catch_up["permissions"], catch_up["steps"]) == (bot["permissions"], bot["steps"])


def test_an_unrelated_label_neither_starts_nor_cancels_a_run(project):
    unrelated = pull_event("a", "labeled", label={"name": "topic: docs"})
    assert run_job(project, "torchcase.yml", "plan", "pull_request", project.trunk, unrelated) is None
    group = load(REPOSITORY / ".github/workflows/torchcase.yml")["concurrency"]["group"]
    events = (pull_event("a"), pull_event("a", "labeled", label={"name": "ciflow/slow"}), unrelated, {}, {})
    groups = [expand(group, {"github": {"event": event, "run_id": 10 + n}}) for n, event in enumerate(events)]
    assert groups[0] == groups[1] and len(set(groups)) == 4


def test_commands_share_no_concurrency_group():
    group = load(REPOSITORY / ".github/workflows/torchcase-bot.yml")["jobs"]["bot"]["concurrency"]["group"]
    events = ({"comment": {"id": 1}}, {"comment": {"id": 2}}, {"workflow_run": {"head_sha": "a"}}, {})
    assert len({expand(group, {"github": {"event": event}}) for event in events}) == 4


def test_no_workflow_that_runs_a_pull_requests_code_can_write():
    for path in (REPOSITORY / ".github/workflows").iterdir():
        workflow = load(path)
        granted = {level for job in workflow["jobs"].values() for level in job["permissions"].values()}
        assert workflow["permissions"] == {}
        assert ("write" in granted) == (path.name in (*BOT_WORKFLOWS, NIGHTLY))
        assert not ("write" in granted and any(event.startswith("pull_request") for event in workflow["on"]))


def test_the_linters_pass_on_this_repositorys_workflows():
    assert_linters_pass(REPOSITORY)


def test_shellcheck_passes_on_the_actions_scripts():
    """actionlint reads only workflows."""
    actions = [load(path) for path in REPOSITORY.glob(".github/actions/*/action.yml")]
    scripts = [step["run"] for action in actions for step in action["runs"]["steps"] if "run" in step]
    assert scripts
    for script in scripts:
        shellcheck = [require(PROGRAMS / "shellcheck"), "--shell=bash", "-"]
        done = subprocess.run(shellcheck, input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
