"""Where the tests find the repository's own files, and what its CI installs."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
# As in .ci/run.
RELEASES_IN_CI = ("2.1.2", "2.3.0", "2.6.0")
