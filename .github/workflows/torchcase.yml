# Runs the cases. A pull request's code runs here, so the token is read-only and there are no secrets.
# The matrix comes from [tool.torchcase.ciflow] and [tool.torchcase.bot.runners] in pyproject.toml.
# Actions are named by `./`, since actionlint rejects the `$/` that zizmor prefers.
name: torchcase
# This name tells the bot which pull request a run is for, or which earlier commit.
run-name: >-
  ${{ github.event.pull_request.number
  && format('torchcase on pull request {0}: {1}', github.event.pull_request.number, github.event.pull_request.title)
  || inputs.commit && format('{0} at commit {1}', github.workflow, inputs.commit) || '' }}

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: ["main"]
  merge_group:
  # For the nightly run, a missing baseline, and a merge by the bot, whose push starts no run.
  workflow_dispatch:
    inputs:
      commit:
        description: The full id of an earlier commit of the branch, to test in place of its tip
        required: false

permissions: {}

concurrency:
  # A push or a ciflow label replaces a pull request's run. Every trunk commit keeps its own, as a baseline.
  group: >-
    torchcase-${{ (github.event.action != 'labeled' || startsWith(github.event.label.name, 'ciflow/'))
    && github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  plan:
    name: plan
    if: github.event.action != 'labeled' || startsWith(github.event.label.name, 'ciflow/')
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: read # for the labels
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ inputs.commit }}
          persist-credentials: false
      - uses: ./.github/actions/torchcase-install # zizmor: ignore[self-repository]
        with:
          torch: "false"
      - name: Plan the jobs
        id: plan
        run: torchcase bot plan
        env:
          GITHUB_TOKEN: ${{ github.token }}

  cases:
    # The bot finds each job's results by this name.
    name: ${{ matrix.name }}
    needs: plan
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ inputs.commit }}
          persist-credentials: false
      - uses: ./.github/actions/torchcase-install # zizmor: ignore[self-repository]
        with:
          device: ${{ matrix.device }}
      # That installs your project too. If the cases need more, install it so that torch keeps its build:
      # - run: python -m uv pip install transformers
      - name: Run the cases
        uses: ./.github/actions/torchcase-run # zizmor: ignore[self-repository]
        with:
          job: ${{ matrix.name }}
          artifact: ${{ matrix.artifact }}
          flows: ${{ matrix.flows }}
          torch: ${{ matrix.torch }}
          device: ${{ matrix.device }}
