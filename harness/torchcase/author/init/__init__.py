"""Implements `torchcase init`, which sets a repository up for torchcase. It starts in `repository.py`."""
