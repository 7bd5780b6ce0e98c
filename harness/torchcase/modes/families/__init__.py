"""One file for each family of modes."""
