name: Run torchcase
description: Runs the cases with cached kernels, annotates those that fail, and uploads the results for the bot.

inputs:
  job:
    description: The job's name.
    required: true
  artifact:
    description: The word torchcase, a dash, and the job's name with a dash for each run of spaces and signs.
    required: true
  flows:
    description: The ciflow names to run, one a line.
    default: default
  torch:
    description: A torch release to run on. Empty for the one that is installed.
    default: ""
  device:
    description: The device to run on. The job fails if it is absent.
    default: cpu
  arguments:
    description: Further arguments of `torchcase run`, one a line.
    default: --retries=1

runs:
  using: composite
  steps:
    - name: Record the commit and its baseline
      id: facts
      shell: bash
      env:
        HEAD: ${{ github.event.pull_request.head.sha || github.event.inputs.commit || github.sha }}
      run: |
        base=
        if [[ "$GITHUB_EVENT_NAME" == pull_request && "$(git rev-parse HEAD)" != "$HEAD" ]]; then
          # The checkout is a merge commit, whose first parent is the baseline. A shallow clone
          # hides parents from `git rev-parse`, but not from this.
          base="$(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p' | sed -n 1p)"
        fi
        out="$(mktemp -d "$RUNNER_TEMP/torchcase-results.XXXXXX")"
        printf '%s\n' "commit=$HEAD" "base=$base" "out=$out" "week=$(date -u +%G-%V)" >>"$GITHUB_OUTPUT"

    - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      id: kernels
      with:
        path: ${{ runner.temp }}/torchcase-cache/kernels
        # Starting afresh each week keeps unused kernels from piling up.
        key: ${{ inputs.artifact }}-${{ runner.os }}-${{ steps.facts.outputs.week }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ inputs.artifact }}-${{ runner.os }}-${{ steps.facts.outputs.week }}-

    - name: Run the cases
      shell: bash
      env:
        TORCHCASE_CACHE_DIR: ${{ runner.temp }}/torchcase-cache
        TORCHCASE_COMMIT: ${{ steps.facts.outputs.commit }}
        TORCHCASE_BASE_COMMIT: ${{ steps.facts.outputs.base }}
        TORCHCASE_JOB: ${{ inputs.job }}
        OUT: ${{ steps.facts.outputs.out }}
        FLOWS: ${{ inputs.flows }}
        TORCH: ${{ inputs.torch }}
        DEVICE: ${{ inputs.device }}
        EXTRA: ${{ inputs.arguments }}
      run: |
        arguments=(--out "$OUT" --device "$DEVICE" --no-default-ciflow)
        if [[ "$DEVICE" != cpu ]]; then arguments+=(--require "$DEVICE"); fi
        if [[ -n "$TORCH" ]]; then arguments+=("--torch=$TORCH"); fi
        while IFS= read -r line; do
          if [[ -n "$line" ]]; then arguments+=("--ciflow=$line"); fi
        done <<<"$FLOWS"
        while IFS= read -r line; do
          if [[ -n "$line" ]]; then arguments+=("$line"); fi
        done <<<"$EXTRA"
        # What a case prints must not be taken for a workflow command.
        key="$(python -I -c 'import secrets; print(secrets.token_hex())')"
        echo "::stop-commands::$key"
        trap 'printf "\n::%s::\n" "$key"' EXIT
        torchcase run "${arguments[@]}" 2>&1

    - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      if: always() && steps.facts.outcome == 'success'
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.facts.outputs.out }}
        overwrite: true

    - name: Summarize and annotate
      if: always() && steps.facts.outcome == 'success'
      shell: bash
      env:
        OUT: ${{ steps.facts.outputs.out }}
      run: torchcase bot summarize --results "$OUT/results.json"

    - uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: ${{ !cancelled() }}
      with:
        path: ${{ runner.temp }}/torchcase-cache/kernels
        key: ${{ steps.kernels.outputs.cache-primary-key }}
