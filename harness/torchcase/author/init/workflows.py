"""Makes a repository's workflows and actions, by copying torchcase's own and filling in a few values."""

import json
import re
from pathlib import Path

import torchcase
from torchcase.author.init.installation import Installation
from torchcase_reports.files import read_text
from torchcase_reports.settings.bot import read_bot_settings

CASES_WORKFLOW = "workflows/torchcase.yml"
BOT_WORKFLOW = "workflows/torchcase-bot.yml"
CATCH_UP_WORKFLOW = "workflows/torchcase-catch-up.yml"
NIGHTLY_WORKFLOW = "workflows/torchcase-nightly.yml"
FIND_WORKFLOW = "workflows/torchcase-find.yml"
INSTALL_ACTION = "actions/torchcase-install/action.yml"
RUN_ACTION = "actions/torchcase-run/action.yml"
_FILES = (CASES_WORKFLOW, BOT_WORKFLOW, CATCH_UP_WORKFLOW, NIGHTLY_WORKFLOW, INSTALL_ACTION, RUN_ACTION)
_PACKAGE = Path(torchcase.__file__).parent


def github_files(
    root: Path, source: str, branch: str, installation: Installation, finds: bool
) -> dict[str, str]:
    """Return the text of each file, by its path in `.github`."""
    # A wheel carries a copy of the files, and a checkout has the originals.
    folder = _PACKAGE / "github" if (_PACKAGE / "github").is_dir() else _PACKAGE.parents[1] / ".github"
    texts = {name: (folder / name).read_text("utf-8") for name in (*_FILES, *[FIND_WORKFLOW] * finds)}
    for name, keys, value in (
        (CASES_WORKFLOW, ("branches",), [branch]),
        (BOT_WORKFLOW, ("workflows",), ["torchcase", *_other_workflows(root)]),
        (INSTALL_ACTION, ("source", "default"), source),
        (INSTALL_ACTION, ("python-version", "default"), installation.python),
        (INSTALL_ACTION, ("lock", "default"), installation.lock),
        (INSTALL_ACTION, ("project", "default"), "\n".join(installation.project)),
        (INSTALL_ACTION, ("cpu-extras", "default"), "\n".join(installation.cpu_extras)),
        (INSTALL_ACTION, ("gpu-extras", "default"), "\n".join(installation.gpu_extras)),
    ):
        texts[name] = _with_value(texts[name], keys, value)
    if read_bot_settings(root).merge.enabled:
        for name in (BOT_WORKFLOW, CATCH_UP_WORKFLOW):
            texts[name] = re.sub(r"contents: read.*", "contents: write # merges", texts[name])
    return texts


def _with_value(text: str, keys: tuple[str, ...], value: object) -> str:
    """Replace the YAML value under `keys`, each of which is looked for after the one before."""
    found = re.search("".join(rf".*?^ +{key}:" for key in keys) + r"([^\n]*)", text, re.MULTILINE | re.DOTALL)
    assert found, keys
    # JSON is YAML in which any text stays text.
    return f"{text[: found.start(1)]} {json.dumps(value, ensure_ascii=False)}{text[found.end(1) :]}"


def _other_workflows(root: Path) -> list[str]:
    """List the workflows that run on pull requests or merge groups, as `workflow_run` patterns."""
    names = []
    for path in sorted((root / ".github" / "workflows").glob("*.y*ml")):
        text = read_text(path) if path.is_file() else ""
        line = re.search(
            r"""^name:[ \t]*(?:"(.+)"|'(.+)'|([^\s>|].*?))[ \t]*(?: #.*)?\r?$""", text, re.MULTILINE
        )
        name = (line[1] or line[2] or line[3]) if line else path.relative_to(root).as_posix()
        is_ours = f"workflows/{path.name}" in _FILES
        tests_changes = re.search(r"(?<![.\w])(pull_request(_target)?|merge_group)\b", text)
        can_be_listed = not is_ours and "${{" not in name
        if tests_changes and can_be_listed:
            names.append(re.sub(r"[*?+\[\]!]", r"\\\g<0>", name))
    return list(dict.fromkeys(names))
