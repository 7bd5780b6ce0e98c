"""Sets a repository up for torchcase."""
