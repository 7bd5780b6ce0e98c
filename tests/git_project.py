"""A user's project that is a git repository."""

import subprocess

from case_project import CaseProject


class GitProject(CaseProject):
    def __init__(self, root):
        super().__init__(root)
        self.write(".gitignore", "torchcase-results/\n__pycache__/\n.pytest_cache/\n")
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        identity = ("-c", "user.name=Tester", "-c", "user.email=tester@example.invalid")
        command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
        return subprocess.run(
            command, cwd=self.root, capture_output=True, text=True, check=True
        ).stdout.strip()

    def commit(self, message, **files):
        """Each keyword names a module in the root."""
        for name, text in files.items():
            self.write(f"{name}.py", text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def state(self):
        """All that running another commit must leave as it is."""
        commands = (
            "status --porcelain",
            "diff",
            "diff --cached",
            "stash list",
            "worktree list",
            "show-ref --head",
        )
        return [self.git(*command.split()) for command in commands]
