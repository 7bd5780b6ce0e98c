"""Declares the fields that the bot reads from GitHub's replies and events, under GitHub's names."""

import re
from datetime import UTC, datetime

from msgspec import Struct, field

LONG_AGO = datetime.fromtimestamp(0, UTC)
# The cases workflow's `run-name` when it is given a commit. GitHub does not say what a run's inputs were.
_RUN_AT = re.compile(r"(.*) at commit (\S+)")
_TITLED_BY_THE_CHANGE = ("push", "pull_request", "pull_request_target", "pull_request_review")


class ApiRecord(Struct, frozen=True, kw_only=True):
    pass


class User(ApiRecord, frozen=True):
    login: str
    type: str = "User"


class Label(ApiRecord, frozen=True):
    name: str


class Repository(ApiRecord, frozen=True):
    full_name: str
    default_branch: str = ""
    private: bool = False
    has_issues: bool = True


class Branch(ApiRecord, frozen=True):
    """The head or the base of a pull request."""

    ref: str
    sha: str
    # None once a fork is deleted.
    repo: Repository | None = None

    @property
    def origin(self) -> str:
        """The full name of its repository, in lower case."""
        return self.repo.full_name.lower() if self.repo else ""

    @property
    def is_default(self) -> bool:
        return self.repo is not None and self.ref == self.repo.default_branch


class Pull(ApiRecord, frozen=True):
    number: int
    state: str
    head: Branch
    base: Branch
    user: User | None = None
    title: str = ""
    body: str | None = None
    draft: bool = False
    labels: tuple[Label, ...] = ()
    html_url: str = ""
    created_at: datetime = LONG_AGO
    updated_at: datetime = LONG_AGO
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    # A listing leaves out the rest.
    merged_by: User | None = None
    mergeable: bool | None = None
    changed_files: int = 0

    @property
    def is_open(self) -> bool:
        return self.state == "open"


class Reactions(ApiRecord, frozen=True):
    thumbs_up: int = field(name="+1", default=0)


class Reaction(ApiRecord, frozen=True):
    user: User | None = None


class Comment(ApiRecord, frozen=True):
    id: int
    created_at: datetime
    updated_at: datetime
    node_id: str = ""
    body: str = ""
    user: User | None = None
    html_url: str = ""
    issue_url: str = ""
    reactions: Reactions = Reactions()

    @property
    def number(self) -> int:
        """The number of the issue or pull request that it is on."""
        return int(self.issue_url.rpartition("/")[2])


class LastEdit(ApiRecord, frozen=True):
    at: datetime | None = field(name="lastEditedAt")


class Issue(ApiRecord, frozen=True):
    number: int
    title: str = ""
    body: str | None = None
    html_url: str = ""
    user: User | None = None
    labels: tuple[Label, ...] = ()
    # GitHub lists pull requests among the issues.
    pull_request: ApiRecord | None = None


class Review(ApiRecord, frozen=True):
    state: str
    user: User | None = None
    commit_id: str | None = None
    submitted_at: datetime = LONG_AGO


class IssueEvent(ApiRecord, frozen=True):
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class ChangedFile(ApiRecord, frozen=True):
    filename: str
    previous_filename: str = ""


class Message(ApiRecord, frozen=True):
    message: str


class Commit(ApiRecord, frozen=True):
    sha: str
    commit: Message


class Comparison(ApiRecord, frozen=True):
    """How a head commit relates to a base, from the `compare` endpoint."""

    status: str
    merge_base_commit: Commit

    @property
    def head_holds_base(self) -> bool:
        return self.status in ("ahead", "identical")


class Activity(ApiRecord, frozen=True):
    """A push or a merge to a branch."""

    after: str
    timestamp: datetime


class Workflow(ApiRecord, frozen=True):
    state: str


class Permission(ApiRecord, frozen=True):
    permission: str = "none"
    role_name: str = ""


class WorkflowRun(ApiRecord, frozen=True):
    id: int
    event: str
    head_sha: str
    path: str = ""
    name: str | None = None
    display_title: str = ""
    head_branch: str | None = None
    head_repository: Repository | None = None
    # Of its first attempt.
    actor: User | None = None
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int = 1
    check_suite_id: int = 0
    html_url: str = ""
    created_at: datetime = LONG_AGO
    updated_at: datetime = LONG_AGO
    run_started_at: datetime | None = None

    @property
    def file(self) -> str:
        return self.path.partition("@")[0].rpartition("/")[2]

    @property
    def title(self) -> str:
        """Its workflow's name. A run with no workflow file, as CodeQL's, goes by the end of its path."""
        if self.event == "dynamic":
            return self.file
        if self.name == self.display_title and self.event in _TITLED_BY_THE_CHANGE:
            # `run-name` has replaced both (actions/runner#4141), perhaps with words of the change's author.
            return self.file.rpartition(".")[0]
        return self._run_at[1] if self._run_at else self.name or self.file

    @property
    def commit(self) -> str:
        """The commit that it tests. A dispatched run's `head_sha` is always the branch's tip."""
        return self._run_at[2] if self._run_at else self.head_sha

    @property
    def _run_at(self) -> re.Match[str] | None:
        return _RUN_AT.fullmatch(self.display_title) if self.event == "workflow_dispatch" else None

    @property
    def is_under_way(self) -> bool:
        return self.status != "completed" and not self.awaits_approval

    @property
    def has_verdict(self) -> bool:
        return self.conclusion in ("success", "failure", "timed_out", "startup_failure")

    @property
    def pull_number(self) -> int | None:
        """The pull request's number, if the run is on that one's own ref, as CodeQL's is."""
        found = re.fullmatch(r"refs/pull/(\d+)/(?:head|merge)", self.head_branch or "")
        return int(found[1]) if found and self.event == "dynamic" else None

    @property
    def started(self) -> datetime:
        """The time when its latest attempt began."""
        return self.run_started_at or self.created_at

    @property
    def progress(self) -> tuple[int, datetime, bool]:
        """A sort key for two snapshots of one run: the later snapshot has the greater."""
        return self.run_attempt, self.updated_at, self.status == "completed"

    @property
    def awaits_approval(self) -> bool:
        return "action_required" in (self.status, self.conclusion)

    def has_job_at(self, url: str | None) -> bool:
        """Says whether `url` is one of its jobs, and not a check that one of its steps made."""
        return (url or "").startswith(f"{self.html_url}/job/")

    def is_from(self, repository: str, branch: str) -> bool:
        origin = self.head_repository.full_name.lower() if self.head_repository else None
        return (origin, self.head_branch) == (repository.lower(), branch)

    def is_for(self, pull: Pull) -> bool:
        """Says whether it ran on the pull request's branch. A deleted fork leaves only the branch's name."""
        if self.pull_number:
            return self.pull_number == pull.number
        head = pull.head
        return self.is_from(head.origin, head.ref) if head.origin else self.head_branch == head.ref


class JobStep(ApiRecord, frozen=True):
    name: str
    conclusion: str | None = None


class Suite(ApiRecord, frozen=True):
    id: int


class App(ApiRecord, frozen=True):
    slug: str = ""


class Output(ApiRecord, frozen=True):
    """The text that a check run shows."""

    title: str | None = None


class CheckRun(ApiRecord, frozen=True):
    """A check run, or a workflow's job, which is a check run with steps."""

    id: int
    name: str
    status: str
    conclusion: str | None = None
    html_url: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    steps: tuple[JobStep, ...] = ()
    check_suite: Suite | None = None
    app: App | None = None
    output: Output = Output()


class Status(ApiRecord, frozen=True):
    """A commit status."""

    context: str
    state: str
    target_url: str | None = None
    description: str | None = None
    updated_at: datetime = LONG_AGO


class Artifact(ApiRecord, frozen=True):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    created_at: datetime | None = None


class Merged(ApiRecord, frozen=True):
    """The reply to a merge."""

    sha: str


class Event(ApiRecord, frozen=True):
    """The payload of the event that started the workflow, from GITHUB_EVENT_PATH."""

    action: str = ""
    workflow_run: WorkflowRun | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    pull_request: Issue | None = None


def login_of(user: User | None) -> str:
    """Return the login in lower case, since GitHub ignores case. A deleted account's is empty."""
    return user.login.lower() if user else ""
