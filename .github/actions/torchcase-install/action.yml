name: Install torchcase
description: Sets up Python and installs torchcase, alone or with torch and your project.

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
  lock:
    description: With "uv" or "poetry", installs the versions in that tool's lock file. With "pip", requirements.txt.
    default: ""
  project:
    description: Arguments of `uv pip install` that install your project, one a line.
    default: ""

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

    - name: Install the project, torch and torchcase
      if: inputs.torch != 'false'
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        DEVICE: ${{ inputs.device }}
        LOCK: ${{ inputs.lock }}
        PROJECT: ${{ inputs.project }}
      run: |
        # pip, `uv sync` and `poetry install` would fetch gigabytes of CUDA for a job that has no GPU.
        export UV_TORCH_BACKEND=auto
        if [[ "$DEVICE" == cpu ]]; then
          UV_TORCH_BACKEND=cpu
          # For your own steps, and for the releases that `torchcase run --torch` installs.
          echo "UV_TORCH_BACKEND=cpu" >>"$GITHUB_ENV"
        fi
        python -m pip install --quiet uv
        # uv splits the values of some options at spaces, which the runner's own folders can hold.
        lists="$(mktemp -d)"

        case "$LOCK" in
          uv) python -m uv export --frozen --no-hashes --no-emit-project >"$lists/locked.txt" ;;
          poetry)
            # Poetry mixes its own messages into what it prints.
            python -m uv tool run --quiet --with poetry-plugin-export \
              poetry export --without-hashes --output "$lists/locked.txt" ;;
          pip) cp requirements.txt "$lists/locked.txt" ;;
          "") touch "$lists/locked.txt" ;;
          *) echo "The input 'lock' must be uv, poetry, pip or empty." >&2; exit 1 ;;
        esac
        # The lock file decides torch's version. The device decides its build, what that needs, and its hash.
        sed -E -e 's/ *--hash=[^ ]+//g; s/ *[\]\r?$//' \
          -e '/^(nvidia-(cu|nccl|nv)|cuda-(bindings|pathfinder|toolkit)|triton==)/d' \
          -e '/^-.*download[.]pytorch[.]org\/whl\/(cpu|cu[0-9]|torch)/d' \
          -e 's/^(torch(vision|audio)?==[^+ ]+)[+][^ ;]+/\1/' "$lists/locked.txt" >"$lists/wanted.txt"
        sed -En '/^torch(vision|audio)?==/p' "$lists/wanted.txt" >"$lists/torch.txt"

        arguments=()
        if [[ -n "$LOCK" ]]; then
          # From standard input, the paths in the list stay relative to the project.
          arguments+=(--requirement -)
        fi
        if [[ -s "$lists/torch.txt" ]]; then arguments+=(--overrides "$lists/torch.txt"); fi
        while IFS= read -r line; do
          if [[ -n "$line" ]]; then arguments+=("$line"); fi
        done <<<"$PROJECT"
        if ! python -m pip show --quiet torch 2>/dev/null; then arguments+=(torch); fi
        if ((${#arguments[@]})); then
          python -m uv pip install --quiet --no-sources-package torch \
            --no-sources-package torchvision --no-sources-package torchaudio "${arguments[@]}" <"$lists/wanted.txt"
        fi

        # Held where it is, a torch that is too old for torchcase fails this step instead of being replaced.
        python -I -c 'from importlib.metadata import version; print("torch==" + version("torch"))' >"$lists/held.txt"
        python -m pip install --quiet --constraint "$lists/held.txt" -- "$SOURCE"
