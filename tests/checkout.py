"""Where the tests find the repository's own files."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
