"""The commands that write the user's files: `new`, `bless` and `init`."""
