"""How GitHub answers each operation, by its id in the OpenAPI description."""

import re

from reports.bot.github_world import CASES, REPO, named, user
from reports.bot.workflow_syntax import expand

_PERMISSIONS = {"maintain": "write", "triage": "read"}
_NOT_IN_LISTINGS = ("mergeable", "merged_by", "changed_files")


class Error(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def _one(table, key):
    if int(key) not in table:
        raise Error(404, "Not Found")
    return table[int(key)]


def _with_reactions(comment):
    return comment | {"reactions": {"+1": len(comment["_thumbs"])}}


def _within(text, limit):
    if len(text) > limit:
        raise Error(422, f"Body is too long (maximum is {limit} characters)")
    return text


class Operations:
    """A list in a reply is cut into pages by the server."""

    def __init__(self, world, query, body, login):
        self.world, self.query, self.body, self.login = world, query, body, login

    def users_get_authenticated(self):
        if self.login.endswith("[bot]"):
            raise Error(403, "Resource not accessible by integration")
        return 200, user(self.login) | {"business_plus": False}

    def repos_get_collaborator_permission_level(self, login):
        if (role := self.world.roles.get(login)) is None:
            raise Error(404, f"{login} is not a user")
        return 200, {"permission": _PERMISSIONS.get(role, role), "role_name": role}

    def repos_get(self):
        return 200, self.world.repository

    def _ancestry(self, ref):
        if not (commits := self.world.ancestry(ref)):
            raise Error(404, "Not Found")
        return commits

    def repos_list_activities(self):
        return 200, [push for push in reversed(self.world.pushes) if push["ref"] == self.query["ref"]]

    def repos_list_commits(self):
        return 200, [c for c in self._ancestry(self.query["sha"]) if c["_date"] >= self.query["since"]]

    def repos_compare_commits_with_basehead(self, span):
        base, head = map(self._ancestry, span.split("..."))
        shared = next(commit for commit in head if commit in base)
        states = {(True, True): "identical", (True, False): "ahead", (False, True): "behind"}
        status = states.get((shared is base[0], shared is head[0]), "diverged")
        return 200, {"status": status, "merge_base_commit": shared}

    def repos_get_combined_status_for_ref(self, sha):
        latest = {status["context"]: status for status in self.world.statuses if status["_sha"] == sha}
        return 200, {"statuses": list(latest.values())}

    def repos_create_commit_status(self, sha):
        if any(ord(character) > 0xFFFF for character in _within(self.body["description"], 140)):
            raise Error(422, "description doesn't accept 4-byte Unicode")
        self.world.statuses.append(self.body | {"_sha": sha, "updated_at": self.world.now()})
        return 201, self.world.statuses[-1]

    def pulls_get(self, number):
        return 200, _one(self.world.pulls, number)

    def pulls_list(self):
        pulls = (pull for pull in reversed(self.world.pulls.values()) if pull["state"] == self.query["state"])
        return 200, [{k: v for k, v in pull.items() if k not in _NOT_IN_LISTINGS} for pull in pulls]

    def pulls_list_commits(self, number):
        return 200, _one(self.world.pulls, number)["_commits"]

    def pulls_list_files(self, number):
        return 200, _one(self.world.pulls, number)["_files"][:3000]

    def pulls_list_reviews(self, number):
        return 200, _one(self.world.pulls, number)["_reviews"]

    def pulls_merge(self, number):
        pull = _one(self.world.pulls, number)
        if pull["state"] != "open" or pull["mergeable"] is False or pull.get("_protection"):
            raise Error(405, pull.get("_protection", "Pull Request is not mergeable"))
        if any(file["filename"].startswith(".github/workflows/") for file in pull["_files"]):
            raise Error(403, "Resource not accessible by integration")
        if self.body.get("sha", pull["head"]["sha"]) != pull["head"]["sha"]:
            raise Error(409, "Head branch was modified. Review and try the merge again.")
        sha = self.world.land(f"{pull['title']} (#{number})")
        pull.update(
            state="closed", merged_at=self.world.now(), merge_commit_sha=sha, merged_by=user(self.login)
        )
        pull["_method"] = self.body["merge_method"]
        return 200, {"sha": sha, "merged": True}

    def issues_list_for_repo(self):
        pulls = [pull | {"pull_request": {}} for pull in self.world.pulls.values()]
        found = [one for one in (*pulls, *self.world.issues) if one["state"] == self.query["state"]]
        found = [one for one in found if self.query.get("creator") in (None, one["user"]["login"])]
        label = self.query.get("labels")
        found = [one for one in found if label is None or {"name": label} in one["labels"]]
        return 200, sorted(found, key=lambda one: -one["number"])

    def issues_create(self):
        if not self.world.repository["has_issues"]:
            raise Error(410, "Issues are disabled for this repo")
        title, body = _within(self.body["title"], 256), _within(self.body["body"], 65_536)
        return 201, self.world.open_issue(title, self.login, body=body)

    def issues_update(self, number):
        issue = _one({issue["number"]: issue for issue in self.world.issues}, number)
        _within(self.body.get("body", ""), 65_536)
        issue.update(self.body)
        return 200, issue

    def search_issues_and_pull_requests(self):
        """Outside parentheses, `OR` parts the whole query, qualifiers and all."""

        def matches(issue, terms):
            facts = {f"repo:{issue.get('_repo', REPO)}", f"is:{issue['state']}", "is:issue", "in:title"}
            title = issue["title"].lower()
            return all(t in facts or any(w in title for w in t.strip("()").split(" or ")) for t in terms)

        alternatives = re.split(r" or (?![^(]*\))", self.query["q"].lower())
        choices = [re.findall(r"\(.*?\)|\S+", text) for text in alternatives]
        issues = (*self.world.issues, *self.world.elsewhere)
        return 200, {"items": [one for one in issues if any(matches(one, terms) for terms in choices)]}

    def issues_list_events(self, number):
        issues = {issue["number"]: issue for issue in self.world.issues}
        return 200, _one(self.world.pulls | issues, number)["_events"]

    def issues_list_comments(self, number):
        return 200, [_with_reactions(c) for c in self.world.comments.values() if c["_number"] == int(number)]

    def issues_list_comments_for_repo(self):
        found = [c for c in self.world.comments.values() if c["updated_at"] >= self.query["since"]]
        return 200, [_with_reactions(c) for c in sorted(found, key=lambda c: c["updated_at"], reverse=True)]

    def issues_create_comment(self, number):
        return 201, self.world.say(
            _one(self.world.pulls, number), self.login, _within(self.body["body"], 65_536)
        )

    def issues_update_comment(self, identifier):
        comment = _one(self.world.comments, identifier)
        comment.update(body=_within(self.body["body"], 65_536), updated_at=self.world.now())
        return 200, comment

    def issues_delete_comment(self, identifier):
        del self.world.comments[_one(self.world.comments, identifier)["id"]]
        return 204, None

    def issues_list_labels_for_repo(self):
        return 200, named(self.world.labels)

    def issues_add_labels(self, number):
        """GitHub creates a label that does not exist."""
        labels = _one(self.world.pulls, number)["labels"]
        self.world.labels += [name for name in self.body["labels"] if name not in self.world.labels]
        labels += [label for label in named(self.body["labels"]) if label not in labels]
        return 200, labels

    def reactions_create_for_issue_comment(self, identifier):
        """`updated_at` can move without an edit (palantir/policy-bot#459), so here a reaction moves it."""
        comment = _one(self.world.comments, identifier)
        status = 200 if self.login in comment["_thumbs"] else 201
        if status == 201:
            comment.update(_thumbs=[*comment["_thumbs"], self.login], updated_at=self.world.now())
        return status, {"user": user(self.login), "content": self.body["content"]}

    def reactions_list_for_issue_comment(self, identifier):
        return 200, [{"user": user(login)} for login in _one(self.world.comments, identifier)["_thumbs"]]

    def checks_list_for_ref(self, sha):
        return 200, {
            "check_runs": [check for check in reversed(self.world.checks) if check["head_sha"] == sha]
        }

    def actions_list_workflow_runs_for_repo(self):
        fields = {"head_sha": "head_sha", "branch": "head_branch", "event": "event"}
        wanted = {field: self.query[name] for name, field in fields.items() if name in self.query}
        lagging = self.world.lagging if wanted or self.world.all_lists_lag else {}
        runs = filter(None, reversed((self.world.runs | lagging).values()))
        return 200, {"workflow_runs": [run for run in runs if all(run[k] == v for k, v in wanted.items())]}

    def actions_list_workflow_runs(self, file):
        if file not in self.world.workflows:
            raise Error(404, "Not Found")
        runs = self.actions_list_workflow_runs_for_repo()[1]["workflow_runs"]
        return 200, {"workflow_runs": [run for run in runs if run["path"].endswith(f"/{file}")]}

    def actions_get_workflow_run(self, identifier):
        return 200, _one(self.world.runs, identifier)

    def actions_list_jobs_for_workflow_run(self, identifier):
        return 200, {"jobs": list(_one(self.world.runs, identifier)["_jobs"].values())}

    def actions_list_artifacts_for_repo(self):
        found = reversed(self.world.artifacts)
        return 200, {"artifacts": [one for one in found if self.query.get("name") in (None, one["name"])]}

    def actions_list_workflow_run_artifacts(self, identifier):
        return 200, {
            "artifacts": [a for a in self.world.artifacts if a["workflow_run"]["id"] == int(identifier)]
        }

    def actions_download_artifact(self, identifier, _format):
        artifact = _one({artifact["id"]: artifact for artifact in self.world.artifacts}, identifier)
        if artifact.get("expired") or artifact.get("_gone"):
            raise Error(410, "Artifact has expired")
        return 302, artifact["id"]

    def actions_cancel_workflow_run(self, identifier):
        run = _one(self.world.runs, identifier)
        if run["status"] == "completed":
            raise Error(409, "Cannot cancel a workflow run that is completed.")
        for name, job in run["_jobs"].items():
            if job["conclusion"] is None and not run.get("_stuck"):
                self.world.finish(run, job=name, conclusion="cancelled")
        return 202, {}

    def actions_re_run_workflow(self, identifier, only_failed=False):
        run = _one(self.world.runs, identifier)
        if run["status"] != "completed":
            raise Error(403, "This workflow is already running")
        if run.get("_too_old"):
            raise Error(403, "Unable to retry this workflow run because it was created over a month ago")
        self.world.restart(run, only_failed)
        return 201, {}

    def actions_re_run_workflow_failed_jobs(self, identifier):
        return self.actions_re_run_workflow(identifier, only_failed=True)

    def actions_create_workflow_dispatch(self, file):
        if file not in self.world.workflows:
            raise Error(422, "Workflow does not have 'workflow_dispatch' trigger")
        branch, inputs = self.body["ref"], self.body.get("inputs", {})
        if branch not in self.world.branches:
            raise Error(422, f"No ref found for: {branch}")
        if unknown := inputs.keys() - self.world.inputs.get(file, set()):
            raise Error(422, f"Unexpected inputs provided: {sorted(unknown)}")
        run = self.world.start(file=file, event="workflow_dispatch", branch=branch)
        if inputs:
            # `run-name` replaces both.
            title = expand(CASES["run-name"], {"inputs": inputs, "github": {"workflow": run["name"]}})
            run.update(name=title, display_title=title, _commit=inputs["commit"])
        return 204, None

    def actions_get_workflow(self, file):
        return 200, {"state": self.world.schedules[file]}

    def actions_enable_workflow(self, file):
        self.world.schedules[file] = "active"
        return 204, None

    def actions_disable_workflow(self, file):
        self.world.schedules[file] = "disabled_manually"
        return 204, None
