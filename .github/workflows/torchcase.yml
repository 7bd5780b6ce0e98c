# Runs the cases. A pull request's code runs here, so the token is read-only and there are no secrets.
# The matrix comes from [tool.torchcase.ciflow] and [tool.torchcase.bot.runners] in pyproject.toml.
# Actions are named by `./`, since actionlint rejects the `$/` that zizmor prefers.
name: torchcase

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: ["main"]
  schedule:
    - cron: "23 4 * * *"
  # The bot starts the trunk's run this way after a merge, since its push starts none.
  workflow_dispatch:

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
          persist-credentials: false
      - uses: ./.github/actions/torchcase-install # zizmor: ignore[self-repository]
        with:
          device: ${{ matrix.device }}
      # If the cases import your project or other packages, install them here:
      # - run: python -m pip install --editable .
      - name: Run the cases
        uses: ./.github/actions/torchcase-run # zizmor: ignore[self-repository]
        with:
          job: ${{ matrix.name }}
          artifact: ${{ matrix.artifact }}
          flows: ${{ matrix.flows }}
          torch: ${{ matrix.torch }}
          device: ${{ matrix.device }}
