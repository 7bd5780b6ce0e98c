# Keeps the comment on each pull request up to date, and answers commands.
# This holds the write token, so it must never check out or run a pull request's code.
# Actions are named by `./`, since actionlint rejects the `$/` that zizmor prefers.
name: torchcase bot

# These events run the default branch's code. Results and comments are read only as data.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    # List every workflow that runs on pull requests. torchcase-catch-up.yml notices the others, but later.
    workflows: ["torchcase", "ci"]
    types: [requested, in_progress, completed]
  issue_comment:
    types: [created]
  workflow_dispatch:

permissions: {}

jobs:
  bot:
    name: bot
    # A re-run sends no `requested`, so only then is `in_progress` news.
    if: >-
      (github.event.action != 'in_progress' || github.event.workflow_run.run_attempt != 1)
      && (github.event_name != 'issue_comment'
      || (github.event.issue.pull_request && contains(github.event.comment.body, '@')))
    concurrency:
      # A group drops an earlier job that is still waiting. A refresh can be dropped, since the next one
      # reads the same state. A command cannot, so each has a group of its own.
      group: >-
        torchcase-bot-${{ github.event.comment.id }}-${{ github.event.workflow_run.head_repository.id
        }}-${{ github.event.workflow_run.head_sha }}
      cancel-in-progress: false
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: write # reads results, reruns jobs, starts trunk runs, switches the schedule
      checks: read # other jobs' results
      contents: read # merging needs `write`
      issues: write # the trunk's issue; DISABLED, UNSTABLE and SEV issues; reactions
      pull-requests: write # comments and labels
      statuses: write # the required check
    steps:
      # With no `ref`, this is the default branch, which holds the settings and the template.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/torchcase-install # zizmor: ignore[self-repository]
        with:
          torch: "false"
      - name: Answer the event
        run: torchcase bot
        env:
          GITHUB_TOKEN: ${{ github.token }}
