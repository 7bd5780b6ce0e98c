name: Install torchcase
description: Sets up Python and installs torchcase, with or without torch.

inputs:
  source:
    description: What pip installs torchcase from. Pin it to a commit, since the bot runs it with a write token.
    default: "."
  torch:
    description: With "false", installs only what `torchcase bot` and `torchcase report` need.
    default: "true"
  device:
    description: Picks the build of torch, where the interpreter has none.
    default: cpu
  python-version:
    description: 3.11 or later.
    default: "3.12"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python-version }}

    - name: Install torchcase without torch
      if: inputs.torch == 'false'
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
      run: |
        python -m pip install --quiet --no-deps -- "$SOURCE"
        list="$(python -I -c 'import torchcase_reports.bot as bot; print(bot.__path__[0])')/requirements.txt"
        python -m pip install --quiet --no-deps --only-binary :all: --requirement "$list"

    - name: Install torchcase and torch
      if: inputs.torch != 'false'
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        DEVICE: ${{ inputs.device }}
      run: |
        if ! python -m pip show --quiet torch 2>/dev/null; then
          # pip alone would fetch several gigabytes of CUDA for a job that has no GPU.
          backend=auto
          if [[ "$DEVICE" == cpu ]]; then backend=cpu; fi
          python -m pip install --quiet uv
          python -m uv pip install --quiet --system --torch-backend "$backend" torch
        fi
        python -m pip install --quiet -- "$SOURCE"
