"""The passes of `shrink`. Each proposes edits to a draft, those that would gain most first."""

from collections.abc import Iterator, Sequence

from torchcase.explore.shrink.trees import Edit


def in_chunks(edits: Sequence[Edit]) -> Iterator[Edit]:
    """Yields the edits all together, then by quarters, and so on down to each alone."""
    size = len(edits)
    while size:
        for start in range(0, len(edits), size):
            yield {key: value for edit in edits[start : start + size] for key, value in edit.items()}
        size = (size + 3) // 4 if size > 1 else 0
