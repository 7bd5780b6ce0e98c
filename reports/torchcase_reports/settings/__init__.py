"""Reads the project's `pyproject.toml`, and the tables in it that shape the reports and the bot."""
