"""Carries out the `@torchcase` commands that people write in comments, merging included."""
