"""The project's `pyproject.toml`, and the tables in it that shape reports and the bot."""
