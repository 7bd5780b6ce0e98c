"""The GitHub bot: one live comment, a check run, commands and merging. It keeps all its state on GitHub."""
