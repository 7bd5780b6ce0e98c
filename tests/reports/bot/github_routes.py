"""The address of each operation that the test server answers, so that it runs without the description."""

import re

_IN_REPOSITORY = """
actions_cancel_workflow_run POST /actions/runs/*/cancel
actions_create_workflow_dispatch POST /actions/workflows/*/dispatches
actions_disable_workflow PUT /actions/workflows/*/disable
actions_download_artifact GET /actions/artifacts/*/*
actions_enable_workflow PUT /actions/workflows/*/enable
actions_get_workflow GET /actions/workflows/*
actions_get_workflow_run GET /actions/runs/*
actions_list_artifacts_for_repo GET /actions/artifacts
actions_list_jobs_for_workflow_run GET /actions/runs/*/jobs
actions_list_workflow_run_artifacts GET /actions/runs/*/artifacts
actions_list_workflow_runs GET /actions/workflows/*/runs
actions_list_workflow_runs_for_repo GET /actions/runs
actions_re_run_workflow POST /actions/runs/*/rerun
actions_re_run_workflow_failed_jobs POST /actions/runs/*/rerun-failed-jobs
checks_list_for_ref GET /commits/*/check-runs
issues_add_labels POST /issues/*/labels
issues_create POST /issues
issues_create_comment POST /issues/*/comments
issues_delete_comment DELETE /issues/comments/*
issues_list_comments GET /issues/*/comments
issues_list_comments_for_repo GET /issues/comments
issues_list_events GET /issues/*/events
issues_list_for_repo GET /issues
issues_list_labels_for_repo GET /labels
issues_update PATCH /issues/*
issues_update_comment PATCH /issues/comments/*
pulls_get GET /pulls/*
pulls_list GET /pulls
pulls_list_commits GET /pulls/*/commits
pulls_list_files GET /pulls/*/files
pulls_list_reviews GET /pulls/*/reviews
pulls_merge PUT /pulls/*/merge
reactions_create_for_issue_comment POST /issues/comments/*/reactions
reactions_list_for_issue_comment GET /issues/comments/*/reactions
repos_compare_commits_with_basehead GET /compare/*
repos_create_commit_status POST /statuses/*
repos_get_collaborator_permission_level GET /collaborators/*/permission
repos_get_combined_status_for_ref GET /commits/*/status
repos_list_activities GET /activity
repos_list_commits GET /commits
"""
_ROUTES = [
    ("users_get_authenticated", "GET", "/user"),
    ("repos_get", "GET", "/repos/*/*"),
    ("search_issues_and_pull_requests", "GET", "/search/issues"),
    *(line.replace(" /", " /repos/*/*/").split() for line in _IN_REPOSITORY.strip().splitlines()),
]


def route(verb, path):
    """The operation's name, and the values in its path."""
    for name, its_verb, template in _ROUTES:
        if verb == its_verb and (found := re.fullmatch(template.replace("*", "([^/]+)"), path)):
            return name, found.groups()
    raise AssertionError(f"the test server has no {verb} {path}")


def scope(name):
    """The permission that Actions' token needs for an operation that writes."""
    special = {"pulls_merge": "contents", "repos_create_commit_status": "statuses"}
    return special.get(name) or name.partition("_")[0].replace("reactions", "issues")
