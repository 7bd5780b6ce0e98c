# Runs the bot for whatever sent no event, such as another service's check or a run that the bot started.
# It has a file of its own because GitHub disables a whole workflow for its schedule after 60 quiet days.
# In a private repository the bot disables it while nothing is waiting. To stop it for good, delete it.
name: torchcase catch-up

on:
  schedule:
    - cron: "7-59/15 * * * *"

permissions: {}

concurrency:
  group: torchcase-catch-up
  cancel-in-progress: false

jobs:
  bot:
    name: bot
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
      - name: Catch up
        run: torchcase bot
        env:
          GITHUB_TOKEN: ${{ github.token }}
