# Looks for new bugs once a week, from the project's cases and tests. The run is red if it has found one.
name: torchcase find

on:
  schedule:
    - cron: "41 3 * * 6"
  workflow_dispatch:

permissions: {}

jobs:
  find:
    name: find
    runs-on: ubuntu-latest
    timeout-minutes: 80
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/torchcase-install # zizmor: ignore[self-repository]
      - name: Find
        run: torchcase find --time-limit 3600 --seed "$GITHUB_RUN_NUMBER" -o "$RUNNER_TEMP/found"
      - name: Keep the cases
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: found-cases
          path: ${{ runner.temp }}/found
          if-no-files-found: ignore
