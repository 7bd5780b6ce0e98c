# Runs the cases on the trunk every night, to notice what a new torch breaks.
# It has a file of its own because GitHub disables a whole workflow for its schedule after 60 quiet days.
name: torchcase nightly

on:
  schedule:
    - cron: "23 4 * * *"

permissions: {}

jobs:
  start:
    name: start
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write # starts the run, and wakes the schedule that reports it
    steps:
      - name: Start the cases
        env:
          GITHUB_TOKEN: ${{ github.token }}
          BRANCH: ${{ toJSON(github.ref_name) }}
        run: |
          api() {
            curl --silent --show-error --fail --header "Authorization: Bearer $GITHUB_TOKEN" \
              "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/workflows/$1" "${@:2}"
          }
          api torchcase.yml/dispatches --data "{\"ref\": $BRANCH}"
          if [[ "$(api torchcase-catch-up.yml)" == *disabled_manually* ]]; then
            api torchcase-catch-up.yml/enable --request PUT
          fi
