"""Keeps GitHub issues open while the default branch is red, and for tests that are flaky there."""
