"""A repository's state on the test server, and what people and runners do to it."""

import hashlib
import io
import zipfile
from datetime import UTC, datetime, timedelta
from itertools import count

import msgspec

from checkout import REPOSITORY
from reports.bot.workflow_syntax import expand, load

REPO = "acme/widgets"
SITE = f"https://github.invalid/{REPO}"
BOT = "github-actions[bot]"
ROLES = {"maya": "maintain", "wren": "write", "tess": "triage", "rita": "read"}
CPU = "cases (cpu)"
CASES = load(REPOSITORY / ".github/workflows/torchcase.yml")
PERMISSIONS = load(REPOSITORY / ".github/workflows/torchcase-bot.yml")["jobs"]["bot"]["permissions"]
CATCH_UP, NIGHTLY = "torchcase-catch-up.yml", "torchcase-nightly.yml"


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", method) as opened:
        for name, data in files.items():
            opened.writestr(name, data)
    return archive.getvalue()


class World:
    """Records have GitHub's fields. Those that start with `_` are never sent."""

    def __init__(self):
        self.clock = datetime(2026, 3, 2, 9, tzinfo=UTC)
        self._ids = count(1000)
        self._numbers = count(1)
        self._commits = count()
        self.repository = self._repository(REPO)
        self.pulls, self.runs, self.comments = {}, {}, {}
        self.issues, self.artifacts, self.checks, self.statuses = [], [], [], []
        self.labels = ["topic: not user facing", "ciflow/slow", "safe to test"]
        self.workflows = {"torchcase.yml", "lint.yml"}
        self.roles = dict(ROLES)
        self.permissions = dict(PERMISSIONS)
        self.inputs = {"torchcase.yml": set((CASES["on"]["workflow_dispatch"] or {}).get("inputs", ()))}
        self.schedules = {CATCH_UP: "active", NIGHTLY: "active"}
        self.trunk, self.commits, self.branches = [], {}, {}
        self.pushes = []
        # By id, each run as a list still shows it, or None if it does not yet.
        self.lagging = {}
        # Whether a list of runs that has no filter lags too.
        self.all_lists_lag = False
        # The issues of other repositories, which only a search can find.
        self.elsewhere = []
        self.land("Start")

    def now(self):
        """Each look moves the clock, so that things happen one after another."""
        self.clock += timedelta(seconds=1)
        return self.clock.strftime("%Y-%m-%dT%H:%M:%SZ")

    def wait(self, **duration):
        self.clock += timedelta(**duration)

    def new_id(self):
        return next(self._ids)

    def _repository(self, name):
        return {"full_name": name, "default_branch": "main", "private": False, "has_issues": True}

    def commit(self, message, parent, sha=None):
        sha = sha or hashlib.sha1(str(next(self._commits)).encode()).hexdigest()
        made = {"sha": sha, "commit": {"message": message}, "_date": self.now(), "_parent": parent}
        return self.commits.setdefault(sha, made)

    def ancestry(self, ref):
        """The latest first."""
        sha, found = self.branches.get(ref, ref), []
        while sha in self.commits:
            found.append(self.commits[sha])
            sha = found[-1]["_parent"]
        return found

    def move(self, branch, sha):
        push = {"ref": f"refs/heads/{branch}", "before": self.branches.get(branch, "0" * 40), "after": sha}
        self.pushes.append(push | {"timestamp": self.now()})
        self.branches[branch] = sha

    def land(self, message, sha=None, branch="main"):
        commit = self.commit(message, self.branches.get(branch), sha)
        self.move(branch, commit["sha"])
        if branch == "main":
            self.trunk.append(commit)
        return commit["sha"]

    def open_pull(self, author="wren", fork=False, branch=None, files=("lib/ops.py",), base="main", **fields):
        number = next(self._numbers)
        origin = self._repository(f"{author}/widgets") if fork else self.repository
        pull = self.pulls[number] = {
            "number": number,
            "state": "open",
            "title": "Change the ops",
            "user": user(author),
            "head": {"ref": branch or f"change-{number}", "repo": origin},
            "base": {"ref": base, "sha": self.branches[base], "repo": self.repository},
            "labels": [],
            "created_at": self.now(),
            "html_url": f"{SITE}/pull/{number}",
            "mergeable": True,
            "changed_files": len(files),
            "_files": [{"filename": file} if isinstance(file, str) else file for file in files],
            "_commits": [],
            "_reviews": [],
            "_events": [],
            **fields,
        }
        self.push(pull)
        return pull

    def push(self, pull, message="Work", sha=None):
        pull["_commits"].append(self.commit(message, pull["head"].get("sha", pull["base"]["sha"]), sha))
        pull["head"]["sha"] = pull["_commits"][-1]["sha"]
        if pull["head"]["repo"] is self.repository:
            self.move(pull["head"]["ref"], pull["head"]["sha"])
        pull["updated_at"] = self.now()
        return pull["head"]["sha"]

    def update_branch(self, pull, sha=None):
        """A push that GitHub carries approvals over: they name the new head, and keep their time.

        As reported in sonichi/sutando#3664.
        """
        old, new = pull["head"]["sha"], self.push(pull, "Merge branch 'main'", sha)
        for review in pull["_reviews"]:
            if (review["state"], review["commit_id"]) == ("APPROVED", old):
                review["commit_id"] = new

    def force_push(self, pull, sha=None):
        """Of an earlier head, or else of a new commit on the base."""
        pull["head"]["sha"] = pull["base"]["sha"]
        pull["_commits"].clear()
        self.push(pull, sha=sha)
        pull["_events"].append({"event": "head_ref_force_pushed", "created_at": self.now()})
        return pull["head"]["sha"]

    def retarget(self, pull, base):
        pull["base"].update(ref=base, sha=self.branches[base])
        pull["_events"].append({"event": "base_ref_changed", "created_at": self.now()})

    def review(self, pull, login, state="APPROVED"):
        review = {"user": user(login), "state": state, "commit_id": pull["head"]["sha"]}
        pull["_reviews"].append(review | {"submitted_at": self.now()})

    def approve(self, pull, login="maya"):
        """After the push has started a workflow, here one that has nothing to do."""
        self.end(self.start(pull, (), "greeting.yml"), "skipped")
        self.review(pull, login)

    def open_issue(self, title, author="maya", labels=(), body=""):
        number = next(self._numbers)
        issue = {"number": number, "title": title, "body": body, "user": user(author), "state": "open"}
        self.issues.append(issue | {"html_url": f"{SITE}/issues/{number}", "labels": [], "_events": []})
        # A template's labels are added in the author's name.
        for name in labels:
            self.label(self.issues[-1], author, name)
        return self.issues[-1]

    def label(self, issue, login, name):
        issue["labels"] += [label for label in named([name]) if label not in issue["labels"]]
        event = {"event": "labeled", "actor": user(login), "label": {"name": name, "color": "ededed"}}
        issue["_events"].append(event | {"created_at": self.now()})

    def say(self, pull, login, body):
        identifier, moment, number = self.new_id(), self.now(), pull["number"]
        kind = "pull" if number in self.pulls else "issues"
        self.comments[identifier] = {
            "id": identifier,
            "node_id": f"IC_{identifier}",
            "body": body,
            "user": user(login),
            "created_at": moment,
            "updated_at": moment,
            "html_url": f"{SITE}/{kind}/{number}#issuecomment-{identifier}",
            "issue_url": f"https://api.github.invalid/repos/{REPO}/issues/{number}",
            "_number": number,
            "_thumbs": [],
        }
        return self.comments[identifier]

    def edit(self, comment, body):
        moment = self.now()
        comment.update(body=body, updated_at=moment, _edited=moment)

    def enqueue(self, pull, behind=None):
        """The branch that a merge queue makes for the pull request, on top of the one before it."""
        parent = self.branches[behind or "main"]
        branch = f"gh-readonly-queue/main/pr-{pull['number']}-{parent}"
        self.branches[branch] = self.commit(pull["title"], parent)["sha"]
        return branch

    def start(self, pull=None, jobs=(CPU,), file="torchcase.yml", event=None, sha=None, branch="main"):
        """A run for the pull request's head, or else for a branch."""
        identifier, moment = self.new_id(), self.now()
        head = (
            pull["head"] if pull else {"ref": branch, "sha": self.branches[branch], "repo": self.repository}
        )
        run = self.runs[identifier] = {
            "id": identifier,
            "name": file.removesuffix(".yml"),
            "path": f".github/workflows/{file}",
            "event": event or ("pull_request" if pull else "push"),
            "head_sha": sha or head["sha"],
            "head_branch": head["ref"],
            "head_repository": head["repo"],
            "status": "in_progress",
            "conclusion": None,
            "run_attempt": 1,
            "check_suite_id": identifier,
            "html_url": f"{SITE}/actions/runs/{identifier}",
            "created_at": moment,
            "updated_at": moment,
            "run_started_at": moment,
            "pull_requests": [],
            "actor": pull["user"] if pull else user("maya"),
            "_base": self.branches[pull["base"]["ref"]] if pull else "",
            "_jobs": {},
        }
        if pull and file == "torchcase.yml":
            title = expand(CASES["run-name"], {"github": {"event": {"pull_request": pull}}})
            run.update(name=title, display_title=title)
        for name in jobs:
            self.start_job(run, name)
        return run

    def start_job(self, run, name):
        job = self.add_check(run["head_sha"], name, None, run["id"], "github-actions")
        run["_jobs"][name] = job
        job["html_url"] = f"{run['html_url']}/job/{job['id']}"

    def add_check(self, sha, name, conclusion, suite=1, app="other-ci", **fields):
        check = {
            "id": self.new_id(),
            "name": name,
            "head_sha": sha,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "started_at": self.now(),
            "completed_at": self.now() if conclusion else None,
            "check_suite": {"id": suite},
            "app": {"slug": app},
        }
        self.checks.append(check | fields)
        return self.checks[-1]

    def upload(self, run, name, archive, **fields):
        artifact = {
            "id": self.new_id(),
            "name": name,
            "size_in_bytes": len(archive),
            "created_at": self.now(),
        }
        self.artifacts.append(artifact | {"workflow_run": {"id": run["id"]}, "_zip": archive, **fields})
        return self.artifacts[-1]

    def finish(self, run, results=None, job=CPU, conclusion=None, failed_steps=None):
        """Ends one job, which uploads `results`, and the run with its last job."""
        if results is not None:
            stamps = {"commit": run.get("_commit", run["head_sha"]), "base_commit": run["_base"]}
            results = msgspec.structs.replace(
                results, **{k: getattr(results, k) or v for k, v in stamps.items()}
            )
            name = "-".join(f"torchcase {job}".translate(str.maketrans("(),", "   ")).split())
            self.upload(run, name, zipped({"results.json": msgspec.json.encode(results)}))
            conclusion = conclusion or ("failure" if any(c.fails_run for c in results.cells) else "success")
        conclusion = conclusion or "success"
        steps = failed_steps or (["Run the cases"] if conclusion == "failure" else [])
        run["_jobs"][job].update(
            status="completed",
            conclusion=conclusion,
            completed_at=self.now(),
            steps=[{"name": step, "status": "completed", "conclusion": "failure"} for step in steps],
        )
        ends = {found["conclusion"] for found in run["_jobs"].values()}
        if None not in ends:
            worst = next((end for end in ("cancelled", "failure", "timed_out") if end in ends), "success")
            self.end(run, "failure" if worst == "timed_out" else worst)
        run["updated_at"] = self.now()
        return run

    def end(self, run, conclusion):
        run.update(status="completed", conclusion=conclusion, updated_at=self.now())
        return run

    def restart(self, run, only_failed=False):
        moment = self.now()
        run.update(status="queued", conclusion=None, run_started_at=moment, updated_at=moment)
        run["run_attempt"] += 1
        for name, job in list(run["_jobs"].items()):
            if not only_failed or job["conclusion"] != "success":
                self.start_job(run, name)

    # What the bot has left behind

    def bot_comments(self, pull):
        mine = (comment for comment in self.comments.values() if comment["user"]["login"] == BOT)
        return [comment["body"] for comment in mine if comment["_number"] == pull["number"]]

    def report(self, pull):
        (body,) = (
            body for body in self.bot_comments(pull) if body.startswith('<!-- torchcase {"is":"report"')
        )
        return body

    def headline(self, pull):
        return next(line[3:] for line in self.report(pull).splitlines() if line.startswith("## "))

    def replies(self, pull):
        bodies = (body for body in self.bot_comments(pull) if '"is":"report"' not in body.partition("\n")[0])
        return [body.partition("\n")[2] for body in bodies]

    def check(self, pull):
        return self.required_check(pull["head"]["sha"])

    def required_check(self, sha):
        """What branch protection makes of `torchcase`."""
        states = [s["state"] for s in self.statuses if (s["context"], s["_sha"]) == ("torchcase", sha)]
        return states[-1].replace("pending", "in_progress") if states else "expected"

    def bot_issues(self):
        return [issue for issue in self.issues if issue["user"]["login"] == BOT]

    def dispatched(self):
        return [run for run in self.runs.values() if run["event"] == "workflow_dispatch"]


def named(names):
    return [{"name": name} for name in names]
