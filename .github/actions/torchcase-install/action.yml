name: Install torchcase
description: Makes a virtual environment for the job, and installs torchcase, alone or with torch and your project.

inputs:
  source:
    description: What pip installs torchcase from. Pin it to a commit, since the bot runs it with a write token.
    default: "."
  torch:
    description: With "false", installs only what `torchcase bot` and `torchcase report` need.
    default: "true"
  device:
    description: Picks the build of torch.
    default: cpu
  python-version:
    description: 3.11 or later. Name no patch release, since the runners have only the latest few.
    default: "3.12"
  lock:
    description: With "uv" or "poetry", installs the versions in that tool's lock file. With "pip", requirements.txt.
    default: ""
  project:
    description: Arguments of `uv pip install` that install your project, one a line.
    default: ""
  cpu-extras:
    description: >-
      Arguments that select extras and groups for a job on the CPU, one a line. They go to `uv export` or
      `poetry export`, or to `uv pip install` where there is no such lock file.
    default: ""
  gpu-extras:
    description: The same for a job on any other device.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python-version }}

    # A self-hosted runner keeps that Python from job to job, with whatever was installed into it.
    - name: Make a new environment
      shell: bash
      run: | # zizmor: ignore[github-env] It exports only a path that mktemp made.
        environment="$(mktemp -d "$RUNNER_TEMP/torchcase-environment.XXXXXX")"
        python -m venv "$environment"
        echo "$environment/bin" >>"$GITHUB_PATH"
        echo "VIRTUAL_ENV=$environment" >>"$GITHUB_ENV"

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
        SELECTION: ${{ inputs.device == 'cpu' && inputs.cpu-extras || inputs.device != 'cpu' && inputs.gpu-extras || '' }}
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

        # The uv that a project requires may lack options used below, and this job writes no lock file.
        # Only `--no-config` would get past that setting, and it would drop the project's indexes too.
        if [[ "$(python -m uv pip list 2>&1)" == *"Required uv version"* ]]; then
          for file in pyproject.toml uv.toml; do
            if [[ -f "$file" ]]; then sed -i -E "s/^[^#{=]*required-version[\"']? *=/# &/" "$file"; fi
          done
        fi

        extras=()
        while IFS= read -r line; do
          if [[ -n "$line" ]]; then extras+=("$line"); fi
        done <<<"$SELECTION"
        arguments=()
        case "$LOCK" in
          uv) python -m uv export --frozen --no-hashes --no-emit-project "${extras[@]}" >"$lists/locked.txt" ;;
          poetry)
            # Poetry mixes its own messages into what it prints.
            python -m uv tool run --quiet --with poetry-plugin-export \
              poetry export --without-hashes "${extras[@]}" --output "$lists/locked.txt" ;;
          pip) cp requirements.txt "$lists/locked.txt"; arguments=("${extras[@]}") ;;
          "") touch "$lists/locked.txt"; arguments=("${extras[@]}") ;;
          *) echo "The input 'lock' must be uv, poetry, pip or empty." >&2; exit 1 ;;
        esac
        # The lock file decides torch's version. The device decides its build, what that needs, and its hash.
        sed -E -e 's/ *--hash=[^ ]+//g; s/ *[\]\r?$//' \
          -e '/^(nvidia-(cu|nccl|nv)|cuda-(bindings|pathfinder|toolkit)|triton==)/d' \
          -e '/^-.*download[.]pytorch[.]org\/whl\/(cpu|cu[0-9]|torch)/d' \
          -e 's/^(torch(vision|audio)?==[^+ ]+)[+][^ ;]+/\1/' "$lists/locked.txt" >"$lists/wanted.txt"
        sed -En '/^torch(vision|audio)?==/p' "$lists/wanted.txt" >"$lists/torch.txt"

        if [[ -n "$LOCK" ]]; then
          # From standard input, the paths in the list stay relative to the project.
          arguments+=(--requirement -)
        fi
        if [[ -s "$lists/torch.txt" ]]; then
          arguments+=(--overrides "$lists/torch.txt")
        else
          # Only where no override sets the project's own index aside: with this, uv finds no workspace members.
          arguments+=(--no-sources-package={torch,torchvision,torchaudio})
        fi
        while IFS= read -r line; do
          if [[ -n "$line" ]]; then arguments+=("$line"); fi
        done <<<"$PROJECT"
        python -m uv pip install --quiet "${arguments[@]}" torch <"$lists/wanted.txt"

        # Held where it is, a torch that is too old for torchcase fails this step instead of being replaced.
        python -I -c 'from importlib.metadata import version; print("torch==" + version("torch"))' >"$lists/held.txt"
        python -m pip install --quiet --constraint "$lists/held.txt" -- "$SOURCE"
