"""What is particular to judging a script or a test, whose own code makes the calls."""
